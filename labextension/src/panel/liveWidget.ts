import { ReactWidget } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import { createElement, Fragment, type ReactElement } from 'react';

import type { Store } from './store';

/** Renders after each batch of changes. While it is out of sight it holds no elements at all. */
export class LiveWidget extends ReactWidget {
  constructor(
    store: Store,
    private readonly view: () => ReactElement,
  ) {
    super();
    this.addClass('sky-live');
    store.changed.connect(() => {
      if (this.isVisible && !document.hidden) {
        // Not `update()`, which would wait a frame.
        this.onUpdateRequest(ReactWidget.Msg.UpdateRequest);
      }
    });
    document.addEventListener('visibilitychange', () => this.update());
  }

  protected render(): ReactElement {
    // Given null, JupyterLab 4.0 would keep what was there.
    return this.isVisible ? this.view() : createElement(Fragment);
  }

  protected onAfterShow(message: Message): void {
    super.onAfterShow(message);
    this.update();
  }

  protected onAfterHide(message: Message): void {
    super.onAfterHide(message);
    this.update();
  }
}
