// Records that the browser holds on its disk until the server has them. They outlast a reload.
const STORE = "outbox";

const settled = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

let database = null;

function open() {
  const opening = indexedDB.open("diagnose", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore(STORE, { keyPath: "key" });
  return settled(opening);
}

async function inStore(mode, action) {
  const transaction = (await (database ??= open())).transaction(STORE, mode);
  const request = action(transaction.objectStore(STORE));
  transaction.commit(); // at once, as a reload may come before it would commit by itself
  return settled(request);
}

export const outbox = {
  all: () => inStore("readonly", (store) => store.getAll()),
  put: (record) => inStore("readwrite", (store) => store.put(record)),
  delete: (key) => inStore("readwrite", (store) => store.delete(key)),
};
