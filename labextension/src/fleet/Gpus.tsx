import * as React from 'react';

import type { Accelerator } from '../api/records';
import { Asked } from '../panel/Asked';
import { Facts, NameToggle, Reason } from '../panel/controls';
import { matches, NoMatch, PagedList } from '../panel/lists';
import { count } from '../panel/words';

export function Gpus({ filter }: { filter: string }) {
  return (
    <Asked<Accelerator> route="/accelerators" noun="GPUs" empty="No node has a GPU or a TPU.">
      {(all) => <Kinds all={all} filter={filter} />}
    </Asked>
  );
}

function Kinds({ all, filter }: { all: Accelerator[]; filter: string }) {
  const found = all.filter((it) => !it.error);
  const kinds = byKind(found.filter((it) => matches(filter, it.name, it.node, it.infra)));
  const row = ([key, nodes]: [string, Accelerator[]]) => <KindRow key={key} nodes={nodes} />;
  return (
    <>
      {all.map(
        ({ infra, error }) =>
          error && (
            <p key={infra} className="sky-panel-problem">
              {infra}: {error}
            </p>
          ),
      )}
      {kinds.length > 0 && <PagedList label="All GPUs" items={kinds} row={row} />}
      {kinds.length === 0 && found.length > 0 && <NoMatch />}
    </>
  );
}

function byKind(all: Accelerator[]): [string, Accelerator[]][] {
  const kinds = new Map<string, Accelerator[]>();
  for (const each of all) {
    const key = `${each.name} ${each.infra}`;
    const nodes = kinds.get(key) ?? [];
    nodes.push(each);
    kinds.set(key, nodes);
  }
  return [...kinds].sort(([a], [b]) => a.localeCompare(b));
}

function KindRow({ nodes }: { nodes: Accelerator[] }) {
  const [isOpen, setOpen] = React.useState(false);
  const { name, infra, free_unknown } = nodes[0]!;
  return (
    <li className="sky-panel-row sky-panel-kind">
      <div className="sky-panel-line">
        <NameToggle name={name} isOpen={isOpen} setOpen={setOpen} />
        <span className="sky-panel-stock">{stock(nodes)}</span>
      </div>
      <Facts>
        {infra}
        {count(nodes.length, 'node')}
      </Facts>
      {isOpen && (
        <div className="sky-panel-details">
          <Reason text={free_unknown} />
          <PagedList
            label={`Nodes with ${name}`}
            items={[...nodes].sort((a, b) => (b.free ?? 0) - (a.free ?? 0))}
            row={(each, index) => <NodeRow key={index} node={each} />}
          />
        </div>
      )}
    </li>
  );
}

function NodeRow({ node }: { node: Accelerator }) {
  return (
    <li>
      <div className="sky-panel-line">
        <span className="sky-panel-node" title={node.node ?? undefined}>
          {node.node} {node.spot && <span className="sky-panel-number">spot</span>}
        </span>
        <span className="sky-panel-stock">{stock([node])}</span>
      </div>
      <Reason text={node.note} />
    </li>
  );
}

/** An account that may not see others' pods is told no free count, which is not a count of 0. */
function stock(nodes: Accelerator[]): string {
  const total = nodes.reduce((sum, each) => sum + each.count, 0);
  const free = nodes.reduce((sum, each) => sum + (each.free ?? NaN), 0);
  return Number.isNaN(free) ? `${total} in all` : `${free} of ${total} free`;
}
