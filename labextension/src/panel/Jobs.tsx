import { closeIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { hasEnded, type Job } from '../api/records';
import { Since } from './clock';
import { useSky } from './context';
import { CommandButton, Facts, Reason, Status } from './controls';
import { PanelCommands } from './ids';
import { FilteredList } from './lists';
import { NotebookLink } from './NotebookLink';
import { duration, jobTitle } from './words';

export function Jobs({ filter }: { filter: string }) {
  const { store } = useSky();
  return (
    <FilteredList
      noun="jobs"
      items={store.allJobs()}
      filter={filter}
      texts={(it) => [it.name, it.cluster, it.status]}
      row={(it) => <JobRow key={it.uid} job={it} namesCluster />}
    />
  );
}

interface JobRowProps {
  job: Job;
  namesCluster?: boolean;
}

export const JobRow = React.memo(function JobRow({ job, namesCluster }: JobRowProps) {
  const { app, store } = useSky();
  const args = { uid: job.uid };
  return (
    <li className="sky-panel-row sky-panel-job">
      <div className="sky-panel-line">
        <button
          className="sky-panel-name"
          title={`Show the log of ${jobTitle(job)}`}
          disabled={!store.mayUse}
          onClick={() => void app.commands.execute(PanelCommands.log, args)}
        >
          <span>
            {job.name ?? 'Job'} <span className="sky-panel-number">#{job.id}</span>
          </span>
        </button>
        {!hasEnded(job) && (
          <CommandButton
            icon={closeIcon}
            label={`Cancel ${jobTitle(job)}`}
            command={PanelCommands.cancel}
            args={args}
          />
        )}
      </div>
      <Facts>
        <Status status={job.status} />
        <Timing job={job} />
      </Facts>
      <Facts>
        {namesCluster && `on ${job.cluster}`}
        {hasEnded(job) ? timeTaken(job) : job.resources}
        {job.notebook && <NotebookLink notebook={job.notebook} />}
      </Facts>
      <Reason text={job.reason} />
    </li>
  );
});

export function Timing({ job }: { job: Pick<Job, 'submitted_at' | 'started_at' | 'ended_at'> }) {
  if (job.ended_at === null) {
    return <Since time={job.started_at ?? job.submitted_at} />;
  }
  return (
    <>
      <Since time={job.ended_at} units={1} /> ago
    </>
  );
}

function timeTaken({ started_at, ended_at }: Job): string {
  return started_at && ended_at ? `took ${duration(ended_at - started_at)}` : '';
}
