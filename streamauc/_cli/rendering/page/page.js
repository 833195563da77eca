// Starts each part of the page that the report has data for.
//
// __init__.py joins all the scripts into one module and drops their imports. So a new script must
// be listed there, and no two scripts may declare the same name at their top level.

import { drawGroupHistories, drawHistory } from "./history.js";
import { drawMatrix } from "./matrix.js";
import { linkSections } from "./sections.js";
import { setUpTables } from "./tables.js";
import { setUpThreshold } from "./threshold.js";
import { data, isolateNames } from "./values.js";

isolateNames(document.querySelector("main"));
linkSections();
setUpTables();
if (data.series.length > 0) setUpThreshold();
if (data.time) drawHistory(data.time);
drawGroupHistories(data.groupHistories);
if (data.matrix) drawMatrix(data.matrix);
