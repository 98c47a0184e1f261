import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from '@jupyterlab/application';
import { WidgetTracker } from '@jupyterlab/apputils';

import { Api } from '../api/client';
import { CommandIds } from '../commandIds';
import type { LogTab } from './tab';

function activate(app: JupyterFrontEnd, restorer: ILayoutRestorer | null): void {
  const tracker = new WidgetTracker<LogTab>({ namespace: 'sky-jupyter-log' });

  app.commands.addCommand(CommandIds.openLog, {
    label: 'Open Job Log',
    execute: async ({ uid }) => {
      if (typeof uid !== 'string' || !/^[\w-]+$/.test(uid)) {
        throw new Error(`${CommandIds.openLog} needs a job's uid, not ${JSON.stringify(uid)}.`);
      }
      const { LogTab } = await import('./tab');
      let tab = tracker.find((each) => each.uid === uid);
      if (!tab) {
        tab = new LogTab(new Api(app.serviceManager.serverSettings), uid);
        void tracker.add(tab);
        app.shell.add(tab, 'main');
      }
      if (!tab.parent) {
        // Notebook 7's main area takes only its one document.
        app.shell.add(tab, 'right');
      }
      app.shell.activateById(tab.id);
    },
  });

  void restorer?.restore(tracker, {
    command: CommandIds.openLog,
    args: ({ uid }) => ({ uid }),
    name: ({ uid }) => uid,
  });
}

const plugins: JupyterFrontEndPlugin<unknown>[] = [
  {
    id: 'sky-jupyter:logs',
    description: "Shows a job's log in a tab.",
    autoStart: true,
    optional: [ILayoutRestorer],
    activate,
  },
];
export default plugins;
