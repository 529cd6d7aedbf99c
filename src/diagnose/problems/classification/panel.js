// Each class has a button and a key, which give it as the answer.
export { ClassPanel as default } from "./panels/classes.js";
