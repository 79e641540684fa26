// A report that is a file.

import { pageInDocument } from "./dataset.js";
import { shellElement } from "./dom.js";
import { drawReport } from "./report.js";

const written = pageInDocument();
if (written.data.page === "report") drawReport(shellElement("main"), written.data, written.blocks);
