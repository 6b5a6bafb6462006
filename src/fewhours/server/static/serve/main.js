// The entry point of `fewhours serve`.

import { showUncaughtErrors } from "../common/notifications.js";
import { startRouter } from "../common/router.js";
import { showHomePage } from "./home-page.js";
import { showRecordingPage } from "./recording-page.js";

showUncaughtErrors();
startRouter((id, parameters, signal) =>
  id ? showRecordingPage(id, parameters, signal) : showHomePage(signal),
);
