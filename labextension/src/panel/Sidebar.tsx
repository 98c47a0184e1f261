import { addIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Budget, Cluster, Cost } from '../api/records';
import { Benchmarks, useHasBenchmarks } from '../bench/Benchmarks';
import { CommandIds } from '../commandIds';
import { Costs, costsRoute } from '../costs/Costs';
import { hasCost, Left, Spent, useBill } from '../costs/spend';
import { useProviders } from '../fleet/providers';
import { Account } from '../team/Account';
import { Everybody } from '../team/Everybody';
import { Clock } from './clock';
import { useSky } from './context';
import { Caret, CommandButton } from './controls';
import { FilterBox } from './lists';
import { ASKED_SECTIONS, SECTIONS, type Section } from './sections';
import { price, totals } from './words';

export function Sidebar() {
  const { store } = useSky();
  const [choice, setChoice] = React.useState<boolean>();
  // A viewer has little of their own to see.
  const showsAll = store.seesEverybody && (choice ?? !store.mayUse);
  return (
    <div className="sky-panel">
      <Account showsAll={showsAll} setShowsAll={setChoice} />
      <div role="alert">{store.problem && <Problem />}</div>
      {!store.isLoaded && !store.problem && <p className="sky-panel-hint">Connecting…</p>}
      <React.Fragment key={store.logins}>{showsAll ? <Everybody /> : <Own />}</React.Fragment>
    </div>
  );
}

function Own() {
  const { store } = useSky();
  const [filter, setFilter] = React.useState('');
  const sections = SECTIONS.filter((section) => section.size(store) > 0);
  const capabilities = useProviders().flatMap((provider) => provider.capabilities);
  const budgets = useBill<Budget>('/budgets');
  const past = useBill<Cost>(costsRoute('notebook')).items;
  const paid = [...store.clusters.values()].filter(hasCost);
  const hasBill = paid.length || budgets.items?.length || past?.some((it) => it.cost_usd > 0);
  const hasBenchmarks = useHasBenchmarks();
  const asked = [
    ...ASKED_SECTIONS.filter(
      ({ capability }) => !capability || capabilities.includes(capability),
    ).filter(({ isNotForViewers }) => store.mayUse || !isNotForViewers),
    ...(hasBenchmarks ? [{ title: 'Benchmarks', Body: Benchmarks }] : []),
    ...(hasBill ? [{ title: 'Costs', Body: Costs }] : []),
  ];
  const wanted = sections.length > 0 ? filter.trim().toLowerCase() : '';
  return (
    <>
      {store.isLoaded && sections.length === 0 && <Welcome />}
      {sections.length > 0 && (
        <>
          <Summary paid={paid} budgets={budgets.items ?? []} at={budgets.at ?? 0} />
          <div className="sky-panel-toolbar">
            <FilterBox label="Filter by name or status" value={filter} onChange={setFilter} />
            <CommandButton icon={addIcon} label="Launch…" command={CommandIds.openLaunchForm} />
          </div>
        </>
      )}
      {store.isLoaded && (
        <Clock>
          {[...sections, ...asked].map((section) => (
            <Foldable key={section.title} section={section} filter={wanted} />
          ))}
        </Clock>
      )}
    </>
  );
}

function Problem() {
  const { store } = useSky();
  return (
    <p className="sky-panel-problem">
      <strong>{store.problem}</strong> Trying again.
      {store.clusters.size > 0 && ' Jobs go on meanwhile, and what is below may be out of date.'}
    </p>
  );
}

function Welcome() {
  const { app, store } = useSky();
  const { commands } = app;
  if (!store.mayUse) {
    return <p className="sky-panel-hint">A viewer has no clusters of their own.</p>;
  }
  return (
    <div className="sky-panel-welcome">
      <h2>No clusters</h2>
      <p>A cell that starts with %%sky launch runs as a job, on this machine or on others.</p>
      <button
        className="jp-mod-styled jp-mod-accept"
        onClick={() => void commands.execute(CommandIds.insertFirstCell)}
      >
        Insert a first cell
      </button>
      <button
        className="sky-panel-link"
        onClick={() => void commands.execute(CommandIds.openLaunchForm)}
      >
        Fill in a launch form
      </button>
    </div>
  );
}

function Summary({ paid, budgets, at }: { paid: Cluster[]; budgets: Budget[]; at: number }) {
  const { runningJobs, clustersUp, hourlyUsd } = totals(useSky().store);
  // The home's covers all the others, which are listed under Costs.
  const budget = budgets.find((it) => !it.notebook) ?? (budgets.length === 1 && budgets[0]);
  const figures = {
    'Jobs running': runningJobs,
    'Clusters on': clustersUp,
    Costing: price(hourlyUsd),
    ...(paid.length > 0 && { 'Spent on these': <Spent clusters={paid} /> }),
    ...(budget && { 'Budget left': <Left budget={budget} at={at} /> }),
  };
  return (
    <Clock>
      <dl className="sky-panel-summary">
        {Object.entries(figures).map(([name, figure]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{figure}</dd>
          </div>
        ))}
      </dl>
    </Clock>
  );
}

type FoldableProps = { section: Omit<Section, 'size'> & Partial<Section>; filter: string };

function Foldable({ section, filter }: FoldableProps) {
  const { store } = useSky();
  const [isOpen, setOpen] = React.useState(section.size !== undefined);
  return (
    <section className="sky-panel-section" aria-label={section.title} data-open={isOpen}>
      <h2>
        <button aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Caret isOpen={isOpen} />
          {section.title} <span className="sky-panel-size">{section.size?.(store)}</span>
        </button>
      </h2>
      {isOpen && (
        <div className="sky-panel-body">
          <section.Body filter={filter} />
        </div>
      )}
    </section>
  );
}
