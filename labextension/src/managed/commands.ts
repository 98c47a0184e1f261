import { download } from '../api/download';
import { isOver, type ManagedJob, type Stage, type WorkerPool } from '../api/managedRecords';
import { CommandIds } from '../commandIds';
import { addCommand, type Action, type Subjects } from '../panel/actions';
import type { Sky } from '../panel/context';
import { ManagedCommands } from './ids';
import { cancelJob, cancelStage, downPool, forceCancel, forceRecovery } from './lifecycle';
import { managedTitle, stageTitle } from './words';

const JOBS: Subjects<ManagedJob> = {
  noun: 'managed job',
  argument: 'managed',
  all: ({ store }) => store.managed.all(),
  find: ({ store }, uid) => store.managed.get(uid),
  title: managedTitle,
};

const stagesOf = (job: ManagedJob) => job.stages.map((stage) => ({ job, stage }));

const STAGES: Subjects<{ job: ManagedJob; stage: Stage }> = {
  noun: 'stage',
  argument: 'stage',
  all: ({ store }) => store.managed.all().flatMap(stagesOf),
  find: ({ store }, id, args) => {
    const job = store.managed.get(args.managed as string);
    return job && stagesOf(job).find(({ stage }) => stage.id === Number(id));
  },
  title: ({ job, stage }) => stageTitle(job, stage),
};

const POOLS: Subjects<WorkerPool> = {
  noun: 'pool',
  argument: 'pool',
  all: ({ store }) => store.allPools(),
  find: ({ store }, name) => store.poolNamed(name),
  title: (pool) => `pool ${pool.name}`,
};

const JOB_ACTIONS: Action<ManagedJob>[] = [
  {
    id: ManagedCommands.log,
    label: 'Show Log',
    paletteLabel: 'Show the Log of a Managed Job…',
    verb: 'show the log of',
    suits: () => true,
    run: ({ app }, { uid }) => app.commands.execute(CommandIds.openLog, { managed: uid }),
  },
  {
    id: ManagedCommands.controllerLog,
    label: 'Show Controller Log',
    paletteLabel: 'Show the Controller Log of a Managed Job…',
    verb: 'show the controller log of',
    suits: () => true,
    run: ({ app }, { uid }) =>
      app.commands.execute(CommandIds.openLog, { managed: uid, source: 'controller' }),
  },
  {
    id: ManagedCommands.timeline,
    label: 'Download Timeline',
    paletteLabel: 'Download the Timeline of a Managed Job…',
    verb: 'download the timeline of',
    suits: () => true,
    run: ({ api }, { uid, name, id }) =>
      download(api, `/managed/${uid}/timeline.svg`, {}, `${name}-${id}.svg`),
  },
  {
    id: ManagedCommands.recover,
    label: 'Force Recovery…',
    paletteLabel: 'Force the Recovery of a Managed Job…',
    verb: 'recover',
    suits: ({ status }) => status === 'RUNNING' || status === 'RECOVERING',
    run: forceRecovery,
  },
  {
    id: ManagedCommands.cancel,
    label: 'Cancel…',
    paletteLabel: 'Cancel a Managed Job…',
    verb: 'cancel',
    suits: (job) => !isOver(job) && job.status !== 'CANCELLING',
    run: cancelJob,
  },
  {
    id: ManagedCommands.forceCancel,
    label: 'Stop Waiting for Its Machines…',
    paletteLabel: 'Stop Waiting for the Machines of a Managed Job…',
    verb: 'stop waiting for',
    suits: ({ status }) => status === 'CANCELLING' || status === 'WINDING_DOWN',
    run: forceCancel,
  },
];

export function addManagedCommands(sky: Sky): void {
  JOB_ACTIONS.forEach((action) => addCommand(sky, JOBS, action));
  addCommand(sky, STAGES, {
    id: ManagedCommands.cancelStage,
    label: 'Cancel Stage…',
    paletteLabel: 'Cancel a Stage of a Managed Job…',
    verb: 'cancel',
    suits: ({ job, stage }) =>
      job.stages.length > 1 && !isOver(stage) && stage.status !== 'CANCELLING',
    run: (sky, { job, stage }) => cancelStage(sky, job, stage),
  });
  addCommand(sky, POOLS, {
    id: ManagedCommands.downPool,
    label: 'Take Down…',
    paletteLabel: 'Take a Pool of Workers Down…',
    verb: 'take down',
    suits: ({ status }) => status !== 'SHUTTING_DOWN',
    run: downPool,
  });
}
