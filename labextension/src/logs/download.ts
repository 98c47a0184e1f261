import type { Api } from '../api/client';
import type { Job } from '../api/records';

/** Has the browser stream the whole log to a file, so that none of it passes through the page. */
export function downloadLog(api: Api, job: Job): void {
  const link = document.createElement('a');
  // A link can send no header, and JupyterHub checks XSRF on reads too.
  const _xsrf = /(?:^|;\s*)_xsrf=([^;]*)/.exec(document.cookie)?.[1];
  link.href = api.url(`/jobs/${job.uid}/log`, { _xsrf });
  link.download = `${job.cluster}-${job.id}.log`;
  link.click();
}
