/** The commands by which the parts of the extension call one another. */
export const CommandIds = {
  /** Takes `{ uid }`, a job's. */
  openLog: 'sky-jupyter:open-log',
  /** Takes `{ cluster }`, a name. */
  openMetrics: 'sky-jupyter:open-metrics',
  /** Takes an optional `{ cluster }`, a name. */
  openLaunchForm: 'sky-jupyter:open-launch-form',
  insertFirstCell: 'sky-jupyter:insert-first-cell',
} as const;

export const PALETTE_CATEGORY = 'Sky';
