// An image or a PDF. Only a raster image that the page holds itself is drawn; all else is described in words.

import { h } from "./dom.js";

const RASTER = /^data:image\/(png|jpeg|gif|webp);base64,/;

/** @type {(attachment: AttachmentData) => HTMLElement} */
export function attachmentFigure({ description, source }) {
  const image = source !== null && RASTER.test(source) && imageButton(source, description);
  return h("figure.attachment", image, h("figcaption", { dir: "auto" }, description));
}

/**
 * A click shows the image at full size.
 * @type {(src: string, alt: string) => HTMLElement}
 */
function imageButton(src, alt) {
  const button = h("button", { "aria-pressed": "false", title: "Full size" }, h("img", { src, alt }));
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", String(button.getAttribute("aria-pressed") === "false"));
  });
  return button;
}
