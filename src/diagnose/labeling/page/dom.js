// Small helpers for elements and for what the page says.
export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// The server marks commands with backticks.
export function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
}

// The ids of the chosen tiles in that element.
export const chosenIn = (id) => [...$(id).querySelectorAll("[aria-pressed=true]")].map((tile) => tile.value);

export function showError(error) {
  $("error").replaceChildren(...withCode(error.message));
  $("error").hidden = false;
}

// It fades, unless it is `lasting`: then it stays until the next answer.
export function showNotice(text, { lasting = false } = {}) {
  const notice = Object.assign($("notice"), { textContent: text, hidden: !text, className: lasting ? "lasting" : "" });
  for (const fading of notice.getAnimations()) fading.currentTime = 0;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

// Such as "1 mark" and "2 marks". Give `several` where an s does not make it.
export function counted(count, one, several = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : several}`;
}
