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

export async function loadPicture(id) {
  const response = await request(`pixels/${id}`);
  const layout = JSON.parse(response.headers.get("X-Picture"));
  const Values = layout.type === "uint8" ? Uint8Array : Float32Array;
  return { ...layout, values: new Values(await response.arrayBuffer()) };
}
