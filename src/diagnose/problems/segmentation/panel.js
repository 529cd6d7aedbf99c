// A mask lies over the image. The reader accepts it, or downloads it and uploads a corrected one.
import { download } from "./api.js";
import { $, element, showError, showNotice } from "./dom.js";
import { give, Panel, state, steps, viewer } from "./panels/base.js";
import { legend, Overlay } from "./panels/overlay.js";

const onImage = (action) => () => state.view === "image" && !steps.isBusy && action();

export default class MaskPanel extends Panel {
  #overlay = new Overlay(viewer);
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
    return this.#overlay.show(state.queue.queue, state.item.id, "");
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
    return this.#overlay.show(state.queue.queue, state.item.id, answer?.mask ?? state.item.draft, title);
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
