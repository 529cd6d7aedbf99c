// Signs the reader in, and talks to the server.
import { $, element } from "./dom.js";

// The token arrives in the link's fragment, which browsers never send, and leaves the address bar at once.
const linkToken = new URLSearchParams(location.hash.slice(1)).get("token");
if (linkToken) {
  sessionStorage.setItem("token", linkToken);
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.reload());

// The readers who have opened their link in this browser, so that a bookmark works. This storage belongs to one port,
// whereas a cookie would go to every server on the host.
const knownReaders = () => JSON.parse(localStorage.getItem("readers") ?? "[]");

export async function signIn() {
  if (sessionStorage.getItem("token")) return;
  // Other projects may have been served on this port.
  const replies = await Promise.all(knownReaders().map(({ token }) => reach("reader", { headers: signedWith(token) })));
  const known = knownReaders().filter((_, index) => replies[index]?.ok);
  if (!known.length) return;
  const token = known.length === 1 ? known[0].token : await new Promise((choose) => {
    $("who-list").replaceChildren(...known.map(({ reader, token }) => element("button", { onclick: () => choose(token) }, reader)));
    $("who").oncancel = (event) => event.preventDefault();
    $("who").showModal();
  });
  $("who").close();
  sessionStorage.setItem("token", token);
}

// Returns whether the reader has a token.
export function remember(reader) {
  const token = sessionStorage.getItem("token");
  if (token) localStorage.setItem("readers", JSON.stringify([...othersThan(token), { reader, token }]));
  return Boolean(token);
}

export function signOut() {
  localStorage.setItem("readers", JSON.stringify(othersThan(sessionStorage.getItem("token"))));
  sessionStorage.setItem("token", "signed out");
  location.reload();
}

const othersThan = (token) => knownReaders().filter((known) => known.token !== token);
const signedWith = (token) => ({ Authorization: `Bearer ${token}` });

function reach(path, options) {
  return fetch(`api/${path}`, options).catch(() => {
    throw Object.assign(new Error("The server does not answer. `diagnose label` has to be started again."), { offline: true });
  });
}

export async function request(path, body, more = {}) {
  const isForm = body instanceof FormData;
  const headers = { ...signedWith(sessionStorage.getItem("token")), ...(isForm ? {} : { "Content-Type": "application/json" }) };
  const response = await reach(path, body ? { method: "POST", headers, body: isForm ? body : JSON.stringify(body), ...more } : { headers });
  if (response.ok) return response;
  const { error, stale, routine } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server failed (${response.status}).`), { stale, routine });
}

export const ask = async (path, body) => (await request(path, body)).json();

// Saves a file of the server's among the reader's downloads.
export async function download(path, body) {
  const response = await request(path, body);
  const [, name] = response.headers.get("Content-Disposition").match(/filename="(.+)"/);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const ARRAYS = { uint8: Uint8Array, int16: Int16Array, float32: Float32Array };

// `which` has the view and the channel. Of a stack, it is the middle slice of its usual plane, unless another is named.
export async function loadPicture(id, which) {
  const query = new URLSearchParams(Object.entries(which).filter(([, value]) => value !== undefined));
  const response = await request(`pixels/${id}?${query}`);
  const layout = JSON.parse(response.headers.get("X-Picture"));
  return { ...layout, values: new ARRAYS[layout.type](await response.arrayBuffer()) };
}

const MOST_THUMBNAILS = 1000; // an image that is on the page keeps its picture anyway
const thumbnails = new Map();
const inView = new IntersectionObserver((entries) => {
  for (const { isIntersecting, target } of entries) wanted[isIntersecting ? "add" : "delete"](target);
  loadWanted();
}, { rootMargin: "400px" });

// A browser has six connections to a server. The next batch must not queue behind a grid that the reader has left.
const THUMBNAILS_AT_ONCE = 3;
const wanted = new Set();
let loadingCount = 0;
let isPaused = false;

// For a reader who is about to leave a grid. The server would draw its pictures beside what they are waiting for.
export function pauseThumbnails(milliseconds) {
  isPaused = true;
  setTimeout(() => {
    isPaused = false;
    loadWanted();
  }, milliseconds);
}

function loadWanted() {
  if (isPaused) return;
  for (const image of [...wanted].slice(0, THUMBNAILS_AT_ONCE - loadingCount)) {
    wanted.delete(image);
    loadingCount += 1;
    loadThumbnail(image).then(() => {
      loadingCount -= 1;
      loadWanted();
    });
  }
}

export const thumbnail = (id, alt, atOnce = false) => lazyImage(id, `thumbnail/${id}`, alt, atOnce);

// A thumbnail with a stored answer or draft drawn on it. `which` has the queue and the file.
export const preview = (id, which, alt) => lazyImage(id, `preview/${id}?${new URLSearchParams(which)}`, alt, false);

// It loads when it comes near the screen, and a failed one is tried again for as long as it is on the page.
function lazyImage(id, path, alt, atOnce) {
  const image = element("img", { alt });
  Object.assign(image.dataset, { id, path });
  if (atOnce) loadThumbnail(image);
  else inView.observe(image);
  return image;
}

function forgetOldestThumbnail() {
  const [[path, loading]] = thumbnails;
  thumbnails.delete(path);
  loading.then((src) => setTimeout(() => URL.revokeObjectURL(src), 60_000), () => {});
}

function loadThumbnail(image) {
  const { path } = image.dataset;
  inView.unobserve(image);
  if (!thumbnails.has(path)) {
    thumbnails.set(path, request(path).then((response) => response.blob()).then(URL.createObjectURL));
    if (thumbnails.size > MOST_THUMBNAILS) forgetOldestThumbnail();
  }
  return thumbnails.get(path).then((src) => (image.src = src), () => {
    thumbnails.delete(path);
    setTimeout(() => image.isConnected && inView.observe(image), 3000);
  });
}
