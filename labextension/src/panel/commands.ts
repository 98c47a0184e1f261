import { InputDialog, showErrorMessage, type ICommandPalette } from '@jupyterlab/apputils';
import type { ReadonlyPartialJSONObject } from '@lumino/coreutils';

import { hasEnded, type Cluster, type Job } from '../api/records';
import { CommandIds, PALETTE_CATEGORY } from '../commandIds';
import { editAutostop } from './autostop';
import type { Sky } from './context';
import { PanelCommands } from './ids';
import { cancelJob, downCluster, startCluster, stopCluster } from './lifecycle';
import { openPort } from './ports';
import type { SidebarTab } from './tab';
import { openTerminal } from './terminal';
import { jobTitle } from './words';

// More than this would make the chooser slow, and nobody would scroll through them.
const MAX_CHOICES = 1000;

interface Action<T> {
  id: string;
  /** In a menu, where the subject is known. */
  label: string;
  paletteLabel: string;
  /** Completes "Could not …", before the subject. */
  verb: string;
  suits: (subject: T, sky: Sky) => boolean;
  run: (sky: Sky, subject: T, rank: number) => Promise<unknown>;
}

/** A kind of thing that commands act on. */
interface Subjects<T> {
  noun: string;
  /** The command's argument that names one. */
  argument: string;
  all: (sky: Sky) => T[];
  find: (sky: Sky, key: string) => T | undefined;
  title: (subject: T) => string;
}

const CLUSTERS: Subjects<Cluster> = {
  noun: 'cluster',
  argument: 'cluster',
  all: ({ store }) => store.allClusters(),
  find: ({ store }, name) => [...store.clusters.values()].find((each) => each.name === name),
  title: (cluster) => cluster.name,
};

const JOBS: Subjects<Job> = {
  noun: 'job',
  argument: 'uid',
  all: ({ store }) => store.allJobs(),
  find: ({ store }, uid) => store.activeJobs.get(uid) ?? store.endedJobs.get(uid),
  title: jobTitle,
};

const isUp = (cluster: Cluster) => cluster.status === 'UP';

const CLUSTER_ACTIONS: Action<Cluster>[] = [
  {
    id: PanelCommands.terminal,
    label: 'Open Terminal',
    paletteLabel: 'Open a Terminal on a Cluster…',
    verb: 'open a terminal on',
    suits: (cluster, { app }) => isUp(cluster) && app.serviceManager.terminals.isAvailable(),
    run: openTerminal,
  },
  {
    id: PanelCommands.port,
    label: 'Open Port…',
    paletteLabel: 'Open a Port of a Cluster…',
    verb: 'open a port of',
    suits: isUp,
    run: openPort,
  },
  {
    id: PanelCommands.charts,
    label: 'Show Charts',
    paletteLabel: 'Show the Charts of a Cluster…',
    verb: 'show the charts of',
    suits: isUp,
    run: ({ app }, { name }) => app.commands.execute(CommandIds.openMetrics, { cluster: name }),
  },
  {
    id: PanelCommands.autostop,
    label: 'Set Autostop…',
    paletteLabel: 'Set the Autostop of a Cluster…',
    verb: 'set the autostop of',
    suits: (cluster) => cluster.target !== 'down',
    run: editAutostop,
  },
  {
    id: PanelCommands.start,
    label: 'Start',
    paletteLabel: 'Start a Cluster…',
    verb: 'start',
    suits: (cluster) => cluster.target !== 'down' && !isUp(cluster),
    run: startCluster,
  },
  {
    id: PanelCommands.stop,
    label: 'Stop',
    paletteLabel: 'Stop a Cluster…',
    verb: 'stop',
    suits: (cluster) => cluster.target === 'up',
    run: stopCluster,
  },
  {
    id: PanelCommands.down,
    label: 'Delete…',
    paletteLabel: 'Delete a Cluster (Down)…',
    verb: 'delete',
    suits: () => true,
    run: downCluster,
  },
];

const JOB_ACTIONS: Action<Job>[] = [
  {
    id: PanelCommands.log,
    label: 'Show Log',
    paletteLabel: 'Show the Log of a Job…',
    verb: 'show the log of',
    suits: () => true,
    run: ({ app }, { uid }) => app.commands.execute(CommandIds.openLog, { uid }),
  },
  {
    id: PanelCommands.cancel,
    label: 'Cancel…',
    paletteLabel: 'Cancel a Job…',
    verb: 'cancel',
    suits: (job) => !hasEnded(job),
    run: cancelJob,
  },
];

export function addCommands(sky: Sky, tab: SidebarTab, palette: ICommandPalette | null): void {
  sky.app.commands.addCommand(PanelCommands.show, {
    label: 'Show Clusters and Jobs',
    execute: () => {
      sky.app.shell.activateById(tab.id);
      // Later, since the palette moves the focus as it closes.
      requestAnimationFrame(() => tab.activate());
    },
  });
  CLUSTER_ACTIONS.forEach((action) => addCommand(sky, CLUSTERS, action));
  JOB_ACTIONS.forEach((action) => addCommand(sky, JOBS, action));
  for (const command of Object.values(PanelCommands)) {
    palette?.addItem({ command, category: PALETTE_CATEGORY });
  }
}

function addCommand<T>(sky: Sky, subjects: Subjects<T>, action: Action<T>): void {
  const keyIn = (args: ReadonlyPartialJSONObject) => args[subjects.argument] as string | undefined;
  const candidates = (args: ReadonlyPartialJSONObject) => {
    const key = keyIn(args);
    const named = key === undefined ? subjects.all(sky) : [subjects.find(sky, key)];
    return named.filter((each): each is T => each !== undefined && action.suits(each, sky));
  };
  sky.app.commands.addCommand(action.id, {
    label: (args) => (keyIn(args) === undefined ? action.paletteLabel : action.label),
    isEnabled: (args) => candidates(args).length > 0,
    execute: async (args) => {
      const found = candidates(args);
      if (found.length === 0) {
        const title = `There is no such ${subjects.noun} to ${action.verb}`;
        return showErrorMessage(title, 'The sidebar shows what there is, and in what state.');
      }
      const subject = keyIn(args) === undefined ? await choose(action, subjects, found) : found[0];
      if (subject === undefined) {
        return;
      }
      try {
        await action.run(sky, subject, Number(args.rank ?? 0));
      } catch (error) {
        const title = `Could not ${action.verb} ${subjects.title(subject)}`;
        await showErrorMessage(title, error instanceof Error ? error.message : String(error));
      }
    },
  });
}

async function choose<T>(action: Action<T>, subjects: Subjects<T>, among: T[]) {
  const items = among.slice(0, MAX_CHOICES).map(subjects.title);
  const title = action.paletteLabel.replace('…', '');
  const { value } = await InputDialog.getItem({ title, label: `Which ${subjects.noun}?`, items });
  return value === null ? undefined : among[items.indexOf(value)];
}
