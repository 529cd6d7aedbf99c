// Turns key presses into shortcuts, and tells a double tap from two answers.
const REPEATING = ["+", "-", "=", "[", "]", "arrowup", "arrowdown", "pageup", "pagedown"];
const MENU_KEYS = /^(Arrow(Up|Down)|Page.+|Home|End|Enter| )$/; // a menu that has the focus leaves all others to the page
const BY_PLACE = { Minus: "-", Equal: "+" };
const SIGNS = { BracketLeft: "[", BracketRight: "]", Semicolon: ";" }; // where other alphabets have letters
const DOUBLE_TAP_MS = 500;
const tappedAt = {};

// The shortcut that a key press stands for, on any keyboard. A Latin letter is what is printed on its key. Other
// letters, and the row of digits, which AZERTY shifts, go by where the key is.
export function shortcutOf({ key, code, shiftKey }) {
  const [, row, place] = code.match(/^(Key|Digit)(.)$/) ?? [];
  if (/^[a-z0-9]$/i.test(key)) return key.toLowerCase();
  if (row === "Digit" && !shiftKey) return place;
  if (row === "Key" && /[^\x20-\x7e]|Process/.test(key)) return place.toLowerCase();
  if (code in SIGNS && /[^\x20-\x7e]/.test(key)) return SIGNS[code];
  return REPEATING.includes(key) ? key : BY_PLACE[code] ?? key.toLowerCase();
}

// Whether a click or a tap is the second of a pair on controls of one `kind`. A key never is.
export function isSecondTap(event, kind) {
  if (!event?.detail) return false;
  if (event.timeStamp - (tappedAt[kind] ?? -Infinity) < DOUBLE_TAP_MS) return true;
  noteTap(event, kind);
  return false;
}

export function noteTap(event, kind) {
  if (event?.detail) tappedAt[kind] = event.timeStamp;
}

// The shortcut of a key with Ctrl, Command or Alt. Some keyboards need AltGr or Option for a sign such as [.
function commandOf(key, event) {
  if (key === "z") return event.shiftKey ? "redo" : "u";
  if (key === "y" && event.ctrlKey) return "redo";
  return event.altKey && ["[", "]"].includes(event.key) ? event.key : null;
}

// `actionOf` gives what a shortcut does just now, if anything.
export function listenToKeys(actionOf) {
  addEventListener("keydown", (event) => {
    // A panel's own field stops the keys that it takes, and leaves the others to the page.
    const isTyping = event.target.matches("input:not([type=range]), textarea") && !event.target.closest("#panel");
    const isInMenu = event.target.matches("select") && MENU_KEYS.test(event.key);
    const isOnButton = event.target.matches("button") && [" ", "Enter"].includes(event.key);
    if (isTyping || isInMenu || isOnButton || document.querySelector("dialog[open]")) return;
    const key = shortcutOf(event);
    const isCommand = event.ctrlKey || event.metaKey || event.altKey;
    const action = actionOf(isCommand ? commandOf(key, event) : key);
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.includes(key)) action();
  });
  // A clicked button would keep the focus, and Space or Enter would press it again on the next image.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), true);
}
