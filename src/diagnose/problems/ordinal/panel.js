// Each grade has a button and a key. A grade that names a digit has that digit.
export { ClassPanel as default } from "./panels/classes.js";
