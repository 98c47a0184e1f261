import { closeIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Attempt, ManagedJob, Stage } from '../api/managedRecords';
import { CommandIds } from '../commandIds';
import { Since } from '../panel/clock';
import { ClusterMenu } from '../panel/ClusterMenu';
import { useSky } from '../panel/context';
import { Facts, OfferedButton, Reason, Status } from '../panel/controls';
import { PagedList } from '../panel/lists';
import { duration, price } from '../panel/words';
import { ManagedCommands } from './ids';
import { managedTitle, stageTitle } from './words';

const STAGES_PAGE_SIZE = 10;
const ATTEMPTS_PAGE_SIZE = 5;

export function Stages({ job }: { job: ManagedJob }) {
  const [only] = job.stages.length === 1 ? job.stages : [];
  return (
    <div className="sky-panel-details">
      {only ? (
        <>
          <Facts>{wants(only)}</Facts>
          <Attempts job={job} stage={only} />
        </>
      ) : (
        <PagedList
          label={`Stages of ${managedTitle(job)}`}
          items={job.stages}
          pageSize={STAGES_PAGE_SIZE}
          row={(stage) => <StageRow key={stage.id} job={job} stage={stage} />}
        />
      )}
      {job.notes.map((text, index) => (
        <Reason key={index} text={text} />
      ))}
    </div>
  );
}

interface StageProps {
  job: ManagedJob;
  stage: Stage;
}

function StageRow({ job, stage }: StageProps) {
  const { app, store } = useSky();
  const args = { managed: job.uid, stage: stage.id };
  const after = job.stages.filter(({ id }) => stage.after.includes(id)).map(({ name }) => name);
  return (
    <li className="sky-panel-row sky-panel-stage">
      <div className="sky-panel-line">
        <button
          className="sky-panel-name"
          title={`Show the log of ${stageTitle(job, stage)}`}
          disabled={!store.mayUse}
          onClick={() => void app.commands.execute(CommandIds.openLog, args)}
        >
          <span>{stage.name}</span>
        </button>
        <OfferedButton
          icon={closeIcon}
          label={`Cancel ${stageTitle(job, stage)}`}
          command={ManagedCommands.cancelStage}
          args={args}
        />
      </div>
      <Facts>
        <Status status={stage.status} />
        {wants(stage)}
        {after.length > 0 && `after ${after.join(', ')}`}
      </Facts>
      <Reason text={stage.reason} />
      <Attempts job={job} stage={stage} />
    </li>
  );
}

/** With no heading above it, the broker's bare "any" would say nothing. */
function wants({ resources }: Stage): string {
  return resources === 'any' ? 'any machine' : resources;
}

function Attempts({ job, stage }: StageProps) {
  return stage.attempts.length ? (
    <PagedList
      label={`Attempts of ${stageTitle(job, stage)}`}
      items={[...stage.attempts].reverse()}
      pageSize={ATTEMPTS_PAGE_SIZE}
      row={(attempt) => <AttemptRow key={attempt.number} attempt={attempt} />}
    />
  ) : null;
}

function AttemptRow({ attempt }: { attempt: Attempt }) {
  const { number, running_at, ended_at, outcome, checkpoint_at } = attempt;
  const cluster = useSky().store.clusterNamed(attempt.cluster);
  return (
    <li className="sky-panel-row sky-panel-attempt">
      <div className="sky-panel-line">
        <span className="sky-panel-node" title={attempt.cluster}>
          Attempt {number} <span className="sky-panel-number">{attempt.infra}</span>
        </span>
        {cluster && ended_at === null && <ClusterMenu cluster={cluster} />}
      </div>
      <Facts>
        <Status status={outcome ?? (running_at === null ? 'STARTING' : 'RUNNING')} />
        {running_at !== null && ended_at !== null && `ran ${duration(ended_at - running_at)}`}
        {attempt.hourly_usd > 0 && price(attempt.hourly_usd)}
        {checkpoint_at !== null && (
          <>
            checkpoint <Since time={checkpoint_at} units={1} /> ago
          </>
        )}
      </Facts>
      <Reason text={attempt.reason} />
    </li>
  );
}
