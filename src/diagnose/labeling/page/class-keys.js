const DIGITS = "1234567890";
const LETTERS = "qwetypadfhjklcvbn";
const ROMAN = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"];
const NUMBER = new RegExp(String.raw`(?<![\p{L}\d])-\d+|\d+(?:\.\d+)?|(?<![\p{L}\d])(?:${ROMAN.join("|")})(?=[a-c]?(?![\p{L}\d]))`, "gu");

// The key of each class, or nothing once they have run out. A digit never stands for a class that names another number.
export function classKeys(classes) {
  const names = classes.map((name) => name.normalize("NFKC"));
  const numbers = names.map((name) => (name.match(NUMBER) ?? []).map((text) => ROMAN.indexOf(text) + 1 || Number(text)));
  const isBare = names.map((name) => /^-?\d+(\.\d+)?$/.test(name));
  const keys = names.map(() => undefined);

  // "2" has the key 2. Failing that, "grade 2" has it, unless "2a" and "2b" both want it.
  for (const digit of DIGITS) {
    const naming = [...names.keys()].filter((at) => numbers[at].length === 1 && numbers[at][0] === Number(digit));
    const bare = naming.filter((at) => isBare[at]);
    const owner = names.includes(digit) ? [names.indexOf(digit)] : bare.length ? bare : naming;
    if (owner.length === 1) keys[owner[0]] = digit;
  }

  // Other names go by their place, unless the digits stand for numbers here. A lone "COVID-19" is just a name.
  const numbered = numbers.filter((found) => found.length).length;
  const areDigitsNumbers = isBare.includes(true);
  const letters = [...LETTERS];
  for (const [at, found] of numbers.entries()) {
    if (keys[at]) continue;
    const isPlain = !found.length || (numbered === 1 && found.every((number) => number > 10));
    const isFree = at < DIGITS.length && !keys.includes(DIGITS[at]) && !numbers.flat().includes(Number(DIGITS[at]));
    keys[at] = isPlain && isFree && !areDigitsNumbers ? DIGITS[at] : letters.shift();
  }
  return keys;
}
