// The token arrives in the link's fragment, which browsers never send, and leaves the address bar at once.
const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.reload());

export async function request(path, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}`, "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The server does not answer. Start `diagnose label` again, then repeat this step.");
  });
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? `The server failed (${response.status}).`);
}

const ARRAYS = { uint8: Uint8Array, int16: Int16Array, float32: Float32Array };

// Of a stack, the middle slice of its usual plane, unless another is named.
export async function loadPicture(id, plane, slice) {
  const query = new URLSearchParams(Object.entries({ plane, slice }).filter(([, value]) => value !== undefined));
  const response = await request(`pixels/${id}?${query}`);
  const layout = JSON.parse(response.headers.get("X-Picture"));
  return { ...layout, values: new ARRAYS[layout.type](await response.arrayBuffer()) };
}
