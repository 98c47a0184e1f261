import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { IStatusBar } from '@jupyterlab/statusbar';

import { SidebarTab } from './tab';

const sidebar: JupyterFrontEndPlugin<void> = {
  id: 'sky-jupyter:sidebar',
  description: 'Shows clusters and jobs, and acts on them.',
  autoStart: true,
  optional: [ILayoutRestorer, ICommandPalette, IStatusBar],
  activate(
    app: JupyterFrontEnd,
    restorer: ILayoutRestorer | null,
    palette: ICommandPalette | null,
    statusBar: IStatusBar | null,
  ) {
    const tab = new SidebarTab();
    app.shell.add(tab, 'left', { rank: 250 });
    restorer?.add(tab, tab.id);
    // The rest waits, so that it takes nothing from Lab's own start.
    void app.restored.then(async () => {
      const { start } = await import('./start');
      start(app, tab, palette, statusBar);
    });
  },
};

const plugins: JupyterFrontEndPlugin<unknown>[] = [sidebar];
export default plugins;
