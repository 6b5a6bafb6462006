// The entry point of `fewhours app`.

import { defaultHeaders, pollUntilAborted, requestJson } from "../common/http.js";
import { showUncaughtErrors } from "../common/notifications.js";
import { startRouter } from "../common/router.js";
import { JobMonitor } from "./job-monitor.js";
import { ProjectPage } from "./project-page.js";
import { showRecordingPage } from "./recording-page.js";
import { SaveQueue } from "./save-queue.js";

const POLL_INTERVAL_MS = 1000;

showUncaughtErrors();
const project = await requestJson("/api/project");
// If another project is launched on this port, its server rejects this tab's edits.
defaultHeaders["X-Project-Id"] = project.id;
const queue = new SaveQueue(project.id);
const jobs = new JobMonitor();
const pollServer = () => Promise.all([queue.adoptOrphanedEdits(), jobs.refreshJob()]);
await pollServer();
pollUntilAborted(pollServer, POLL_INTERVAL_MS, new AbortController().signal);

let projectPage = new ProjectPage(project, jobs);
startRouter((recordingId, parameters, signal) => {
  if (recordingId)
    return showRecordingPage(
      recordingId,
      queue,
      jobs,
      projectPage.project.settings.language,
      parameters,
      signal,
    );
  projectPage = new ProjectPage(projectPage.project, jobs);
  return projectPage.showPage(signal);
});
