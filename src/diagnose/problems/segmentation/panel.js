// A mask lies over the image. The reader accepts it, or downloads it and uploads a corrected one.
import { download, request } from "./api.js";
import { $, element, showError, showNotice } from "./dom.js";
import { give, Panel, stage, state, steps } from "./panels/base.js";

const KEPT = 200; // pictures of slices

const onImage = (action) => () => state.view === "image" && !steps.isBusy && action();

export default class MaskPanel extends Panel {
  takesKeyParts = false; // a mask says where the answer is
  #overlay = new Overlay();
  #chooser = element("input", {
    id: "mask-file", type: "file", ariaLabel: "A corrected mask", hidden: true, onchange: () => steps.queue(() => this.#upload()),
  });

  controls() {
    const { classes, colours, no_finding } = state.queue;
    const nothing = this.button("e", "Nothing to outline", (event) => give({ label: no_finding }, event), { value: no_finding });
    const tools = element(
      "div",
      { className: "tools" },
      this.button("t", "Hide or show", () => this.#overlay.toggle(), { id: "hide-mask" }),
      this.button("c", "Upload a mask", onImage(() => this.#chooser.click()), { id: "upload" }),
      this.button(null, "Download image", onImage(() => download(`image-file/${state.item.id}`).catch(showError)), { id: "get-image" }),
      this.button("d", "Download mask", onImage(() => this.#downloadMask().catch(showError)), { id: "get-mask" }),
    );
    return [
      element("div", { id: "classes" }, nothing),
      this.confirmButton(),
      element("div", { id: "masks" }, legend(classes, colours), tools, this.#chooser),
    ];
  }

  draw() {
    const { mask, title } = this.#overlay;
    $("classes").firstChild.ariaPressed = this.answer?.label === state.queue.no_finding;
    $("confirm").lastChild.textContent = mask ? `Accept: ${title}` : "No draft to accept";
    $("confirm").disabled ||= !mask;
  }

  beforeImage() {
    return this.#overlay.show("");
  }

  afterImage() {
    return this.#show(this.answer?.mask ? this.answer : state.opinions.find(({ mask }) => mask));
  }

  confirm(event) {
    if (this.#overlay.isOnScreen) give({ label: "accept", mask: this.#overlay.mask }, event);
    else if (this.#overlay.mask) showNotice("The mask is not on screen, so it was not accepted.");
    else super.confirm();
  }

  choose(opinion, event) {
    if (opinion.mask) steps.take(() => this.#show(opinion));
    else super.choose(opinion, event);
  }

  describe(label) {
    return label.replaceAll("|", ", ");
  }

  describeForUndo(label) {
    return label === state.queue.no_finding ? label : "the mask";
  }

  // Shows the mask of an answer, or else the model's.
  #show(answer) {
    const title = !answer ? "the model's draft" : answer.reader ? `${answer.reader}'s mask` : "the saved mask";
    return this.#overlay.show(answer?.mask ?? state.item.draft, title);
  }

  #downloadMask() {
    return download(`mask-file/${state.item.id}?${new URLSearchParams({ queue: state.queue.queue, mask: this.#overlay.mask })}`);
  }

  // The file is saved at once. The image stays, so that the reader sees how the mask lies on it.
  async #upload() {
    const { queue, item } = state;
    const [file] = this.#chooser.files;
    if (!file) return;
    const remarks = await queue.save([{ id: item.id, label: "" }], file).finally(() => (this.#chooser.value = ""));
    await this.#show(queue.answerOf(item));
    showNotice(["Saved. Enter goes on.", ...remarks].join(" "));
  }
}

// Lays one mask over the slice that is on screen, in every channel.
class Overlay {
  mask = "";
  #canvases = new Map(); // by pane
  #isOff = false;
  #caption = element("span", { id: "overlay-text" });
  #pictures = new Map();
  #wanted = null;
  #shown = null;

  constructor() {
    $("stage").append(this.#caption);
    stage.panes.onChange(() => this.#follow());
  }

  // Only a mask that the reader can see may be accepted.
  get isOnScreen() {
    return Boolean(this.mask) && this.#shown === this.#wanted && !this.#isOff;
  }

  async show(mask, title) {
    Object.assign(this, { queueName: state.queue.queue, id: state.item.id, mask, title });
    this.#turn(false);
    await this.#follow();
  }

  toggle() {
    this.#turn(!this.#isOff);
  }

  #turn(isOff) {
    this.#isOff = $("stage").classList.toggle("without-overlay", isOff);
  }

  #canvasOf(pane) {
    if (!this.#canvases.has(pane)) {
      this.#canvases.set(pane, element("canvas", { className: "overlay", ...(this.#canvases.size ? {} : { id: "overlay" }) }));
      pane.frame.prepend(this.#canvases.get(pane));
    }
    return this.#canvases.get(pane);
  }

  // After any change of a picture. The channels go to a slice together, and one that is still loading hides its mask.
  async #follow() {
    const { picture } = stage.panes.viewer;
    const place = picture && { mask: this.mask, queue: this.queueName, plane: picture.plane, slice: picture.slice };
    const wanted = this.mask && place ? `overlay/${this.id}?${new URLSearchParams(place)}` : null;
    if (wanted === this.#wanted) return this.loading;
    this.#wanted = wanted;
    for (const canvas of this.#canvases.values()) canvas.hidden = true; // another slice's mask must never pass for this one's
    this.#caption.textContent = "";
    if (wanted) await (this.loading = this.#load(wanted, picture));
  }

  async #load(wanted, picture) {
    if (this.#pictures.size > KEPT) this.#pictures.clear();
    try {
      if (!this.#pictures.has(wanted)) {
        const response = await request(wanted);
        const extent = JSON.parse(response.headers.get("X-Slices"));
        this.#pictures.set(wanted, { extent, bitmap: await createImageBitmap(await response.blob()) });
      }
    } catch (error) {
      return showError(error);
    }
    if (wanted !== this.#wanted) return;
    const { extent: [first, last], bitmap } = this.#pictures.get(wanted);
    for (const canvas of stage.panes.linked.map((pane) => this.#canvasOf(pane))) {
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height, hidden: false });
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
    }
    const isStack = picture.planes.some(({ count }) => count > 1);
    this.#caption.textContent = this.title + (first === undefined ? ": empty" : isStack ? `: slices ${first + 1} to ${last + 1}` : "");
    this.#shown = wanted;
  }
}

// Returns the list of classes, each beside its colour.
function legend(classes, colours) {
  return element("p", { id: "legend", className: "help" }, ...classes.map((name, index) => {
    const swatch = element("i", {});
    swatch.style.background = `rgb(${colours[index]})`;
    return element("span", {}, swatch, name);
  }));
}
