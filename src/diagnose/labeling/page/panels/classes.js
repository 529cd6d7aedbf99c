// The buttons and keys of a project's classes.
import { $, element } from "../dom.js";
import { give, Panel, state } from "./base.js";

const MANY = 6; // more classes than this stand in two columns
const DIGITS = "1234567890";
const LETTERS = "qwetypadfhjklcvbn";
const ROMAN = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"];
const NUMBER = new RegExp(String.raw`(?<![\p{L}\d])-\d+|\d+(?:\.\d+)?|(?<![\p{L}\d])(?:${ROMAN.join("|")})(?=[a-c]?(?![\p{L}\d]))`, "gu");

export class ClassPanel extends Panel {
  controls() {
    const { classes } = state.queue;
    const keys = classKeys(classes);
    const buttons = classes.map((name, index) => this.button(keys[index], name, (event) => this.press(name, event), { value: name }));
    document.body.classList.toggle("many", classes.length > MANY);
    return [element("div", { id: "classes" }, ...buttons)];
  }

  press(name, event) {
    give({ label: name }, event);
  }

  isPressed(name) {
    return name === this.answer?.label;
  }

  draw() {
    for (const button of $("classes").children) button.ariaPressed = this.isPressed(button.value);
  }
}

// The key of each class, or nothing once they have run out. A digit never stands for a class that names another number.
export function classKeys(classes) {
  const names = classes.map((name) => name.normalize("NFKC"));
  const numbers = names.map((name) => (name.match(NUMBER) ?? []).map((text) => ROMAN.indexOf(text) + 1 || Number(text)));
  const isBare = names.map((name) => /^-?\d+(\.\d+)?$/.test(name));
  const keys = names.map(() => undefined);

  // "2" has the key 2. Failing that, "grade 2" has it, unless "2a" and "2b" both want it.
  for (const digit of DIGITS) {
    const naming = [...names.keys()].filter((index) => numbers[index].length === 1 && numbers[index][0] === Number(digit));
    const bare = naming.filter((index) => isBare[index]);
    const owner = names.includes(digit) ? [names.indexOf(digit)] : bare.length ? bare : naming;
    if (owner.length === 1) keys[owner[0]] = digit;
  }

  // Other names go by their place, unless the digits stand for numbers here. A lone "COVID-19" is just a name.
  const numbered = numbers.filter((named) => named.length).length;
  const areDigitsNumbers = isBare.includes(true);
  const letters = [...LETTERS];
  for (const [index, named] of numbers.entries()) {
    if (keys[index]) continue;
    const isPlain = !named.length || (numbered === 1 && named.every((number) => number > 10));
    const isFree = index < DIGITS.length && !keys.includes(DIGITS[index]) && !numbers.flat().includes(Number(DIGITS[index]));
    keys[index] = isPlain && isFree && !areDigitsNumbers ? DIGITS[index] : letters.shift();
  }
  return keys;
}
