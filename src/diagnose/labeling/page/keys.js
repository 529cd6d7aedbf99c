const REPEATING = ["+", "-", "=", "arrowup", "arrowdown", "pageup", "pagedown"];
const BY_PLACE = { Minus: "-", Equal: "+" };

// The shortcut that a key press stands for, on any keyboard. A Latin letter is what is printed on its key. Other
// letters, and the row of digits, which AZERTY shifts, go by where the key is.
export function shortcutOf({ key, code, shiftKey }) {
  const [, row, place] = code.match(/^(Key|Digit)(.)$/) ?? [];
  if (/^[a-z0-9]$/i.test(key)) return key.toLowerCase();
  if (row === "Digit" && !shiftKey) return place;
  if (row === "Key" && /[^\x20-\x7e]|Process/.test(key)) return place.toLowerCase();
  return REPEATING.includes(key) ? key : BY_PLACE[code] ?? key.toLowerCase();
}

// `actionOf` gives what a shortcut does just now, if anything.
export function listenToKeys(actionOf) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=range]), textarea, select");
    const isOnButton = event.target.matches("button") && [" ", "Enter"].includes(event.key);
    if (isTyping || isOnButton || document.querySelector("dialog[open]")) return;
    const key = shortcutOf(event);
    const isCommand = event.ctrlKey || event.metaKey || event.altKey;
    const action = isCommand ? key === "z" && actionOf("u") : actionOf(key);
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.includes(key)) action();
  });
  // A clicked button would keep the focus, and Space or Enter would press it again on the next image.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), true);
}
