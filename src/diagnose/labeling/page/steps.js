// The page takes one step at a time: a key pressed before an image is on screen must not label it unseen.
import { $, showError, showNotice } from "./dom.js";

export const TOO_SOON = "That came too soon after the last step, and was not taken.";

export class Steps {
  #count = 0;
  #last = Promise.resolve();
  #reporting = Promise.resolve();

  // The page sets these. `begin` and `draw` come before and after every step. `recover` is given its error, and throws
  // what is to be shown.
  begin = null;
  recover = null;
  draw = null;

  get isBusy() {
    return this.#count > 0;
  }

  // Unless another step is under way.
  take(action) {
    if (!this.isBusy) this.queue(action);
  }

  // For what must not be dropped. It runs after the steps that are under way.
  queue(action) {
    this.#count += 1;
    document.body.ariaBusy = true;
    this.#last = Promise.all([this.#last, this.#reporting]).then(async () => {
      $("error").hidden = true;
      this.begin();
      await action().catch(this.recover).catch(tell);
      this.draw();
      document.body.ariaBusy = (this.#count -= 1) > 0;
    });
    return this.#last;
  }

  // For a key that is meant for the image to come. After a failed step, that image has not come.
  async whenSettled(action) {
    const hasWaited = this.isBusy;
    while (this.isBusy) await this.#last;
    if (hasWaited && !$("error").hidden) showNotice(TOO_SOON);
    else action();
  }

  // For the page's reports to the server. Steps wait for one that is under way.
  report(action) {
    this.#reporting = this.#reporting.then(action);
  }
}

// The error bar is for what has gone wrong. That a round has ended is only news, unless it cost an answer.
function tell(error) {
  const isNews = error.routine || (error.stale && !error.unsaved);
  if (isNews) showNotice(error.message, { lasting: true });
  else showError(error);
}
