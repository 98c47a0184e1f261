import { closeIcon, listIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { ManagedJob } from '../api/managedRecords';
import { spent } from '../costs/spend';
import { useSky } from '../panel/context';
import { CommandButton, Facts, NameToggle, OfferedButton, Reason, Status } from '../panel/controls';
import { Timing } from '../panel/Jobs';
import { FilteredList } from '../panel/lists';
import { MenuButton } from '../panel/MenuButton';
import { NotebookLink } from '../panel/NotebookLink';
import { duration, price } from '../panel/words';
import { ManagedCommands } from './ids';
import { Stages } from './Stages';
import { Timeline } from './Timeline';
import { managedTitle, progress, recoveries } from './words';

const MENU = [
  [ManagedCommands.log, ManagedCommands.controllerLog, ManagedCommands.timeline],
  [ManagedCommands.recover, ManagedCommands.cancel, ManagedCommands.forceCancel],
];

export function ManagedJobs({ filter }: { filter: string }) {
  const { store } = useSky();
  return (
    <FilteredList
      noun="managed jobs"
      items={store.managed.all()}
      filter={filter}
      texts={(it) => [it.name, it.status, it.pool]}
      row={(it) => <JobRow key={it.uid} job={it} />}
    />
  );
}

function JobRow({ job }: { job: ManagedJob }) {
  const [isOpen, setOpen] = React.useState(false);
  return (
    <li className="sky-panel-row sky-panel-managed">
      <Overview job={job} isOpen={isOpen} setOpen={setOpen} />
      {isOpen && <Stages job={job} />}
    </li>
  );
}

interface OverviewProps {
  job: ManagedJob;
  isOpen: boolean;
  setOpen: (isOpen: boolean) => void;
}

const Overview = React.memo(function Overview({ job, isOpen, setOpen }: OverviewProps) {
  const args = { managed: job.uid };
  const title = managedTitle(job);
  return (
    <>
      <div className="sky-panel-line">
        <NameToggle name={job.name} number={job.id} isOpen={isOpen} setOpen={setOpen} />
        <CommandButton
          icon={listIcon}
          label={`Show the log of ${title}`}
          command={ManagedCommands.log}
          args={args}
        />
        <OfferedButton
          icon={closeIcon}
          label={`Cancel ${title}`}
          command={ManagedCommands.cancel}
          args={args}
        />
        <MenuButton name={title} groups={MENU} args={args} />
      </div>
      <Facts>
        <Status status={job.status} />
        <Timing job={job} />
        {progress(job)}
      </Facts>
      <Timeline job={job} />
      <Facts>
        {recoveries(job)}
        {job.lost_seconds >= 1 && `${duration(job.lost_seconds)} lost`}
        {job.billing_since !== null && job.hourly_usd > 0 && price(job.hourly_usd)}
        {spent(job)}
        {job.pool && `in pool ${job.pool}`}
        {job.priority !== 0 && `priority ${job.priority}`}
        {job.notebook && <NotebookLink notebook={job.notebook} />}
      </Facts>
      <Reason text={job.reason} />
    </>
  );
});
