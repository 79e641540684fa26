// Whichever page the viewer served.

import { pageInDocument } from "./dataset.js";
import { h, shellElement } from "./dom.js";
import { drawHistory, drawProblem, labelLink } from "./history.js";
import { drawLabelling } from "./label.js";
import { keepUpToDate } from "./live.js";
import { drawReport } from "./report.js";

/** @type {(data: ReportData, blocks: RowBlock[]) => Promise<void>} */
function drawServedReport(data, blocks) {
  return drawReport(shellElement("main"), data, blocks, [h("a", { href: "/" }, "All runs"), labelLink(data.run)]);
}

/**
 * An incomplete run may go on, since it can be resumed.
 * @type {(data: ReportData) => boolean}
 */
const mayGoOn = ({ run }) => run.status === "running" || run.status === "incomplete";

function drawServedPage() {
  const { data, blocks } = pageInDocument();
  const main = shellElement("main");
  switch (data.page) {
    case "report":
      drawServedReport(data, blocks);
      if (location.pathname.startsWith("/runs/")) keepUpToDate(`/runs/${data.run.id}`, data, drawServedReport, mayGoOn);
      break;
    case "history":
      drawHistory(main, data);
      break;
    case "label":
      drawLabelling(main, data);
      break;
    case "problem":
      drawProblem(main, data.message, data.hint);
      break;
    default:
      drawProblem(main, "there is no such page", null);
  }
}

drawServedPage();
