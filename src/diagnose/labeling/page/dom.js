export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// The server marks commands with backticks.
export function withCode(text) {
  return text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));
}

export function showError(error) {
  $("error").replaceChildren(...withCode(error.message));
  $("error").hidden = false;
}

export function showNotice(text) {
  Object.assign($("notice"), { textContent: text, hidden: !text });
}
