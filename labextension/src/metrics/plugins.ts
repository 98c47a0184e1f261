import { ILabShell, ILayoutRestorer, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { WidgetTracker } from '@jupyterlab/apputils';

import { Api } from '../api/client';
import { CommandIds } from '../commandIds';
import type { MetricsTab } from './tab';

const metrics: JupyterFrontEndPlugin<void> = {
  id: 'sky-jupyter:metrics',
  description: "Charts the CPU, memory and GPU use of a cluster's nodes.",
  autoStart: true,
  optional: [ILabShell, ILayoutRestorer],
  activate: (app, labShell: ILabShell | null, restorer: ILayoutRestorer | null) => {
    const tabs = new WidgetTracker<MetricsTab>({ namespace: 'sky-jupyter-metrics' });
    app.commands.addCommand(CommandIds.openMetrics, {
      label: 'Show Charts',
      execute: async ({ cluster }) => {
        if (typeof cluster !== 'string' || !cluster) {
          throw new Error(`${CommandIds.openMetrics} needs the name of a cluster.`);
        }
        const { MetricsTab } = await import('./tab');
        let tab = tabs.find((each) => each.cluster === cluster);
        if (!tab) {
          tab = new MetricsTab(new Api(app.serviceManager.serverSettings), cluster);
          void tabs.add(tab);
        }
        if (!tab.isAttached) {
          // The main area of Notebook 7 holds only its one document.
          app.shell.add(tab, labShell ? 'main' : 'right');
        }
        app.shell.activateById(tab.id);
      },
    });
    void restorer?.restore(tabs, {
      command: CommandIds.openMetrics,
      args: ({ cluster }) => ({ cluster }),
      name: ({ cluster }) => cluster,
    });
  },
};

export default [metrics];
