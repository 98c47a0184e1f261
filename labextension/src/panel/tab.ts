import { LabIcon } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import { Panel } from '@lumino/widgets';

export const skyIcon = new LabIcon({
  name: 'sky-jupyter:sidebar',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <g class="jp-icon3" fill="#616161">
      <circle cx="6" cy="14.5" r="5"/><circle cx="12" cy="10.5" r="6.5"/>
      <circle cx="18.5" cy="15" r="4.5"/><path d="M6 14h12.5v5.5H6z"/>
    </g></svg>`,
});

/** The sidebar's place in the shell. It is empty until the app has been restored. */
export class SidebarTab extends Panel {
  constructor() {
    super();
    this.id = 'sky-jupyter-sidebar';
    this.title.icon = skyIcon;
    this.title.caption = 'Sky Clusters and Jobs';
    this.node.tabIndex = -1;
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', this.title.caption);
  }

  protected onActivateRequest(message: Message): void {
    super.onActivateRequest(message);
    if (!this.node.contains(document.activeElement)) {
      this.node.focus();
    }
  }
}
