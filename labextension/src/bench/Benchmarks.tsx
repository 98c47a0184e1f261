import { deleteIcon, stopIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Api } from '../api/client';
import type { Benchmark, Candidate } from '../api/records';
import { AskedList } from '../panel/Asked';
import { useSky } from '../panel/context';
import { Facts, IconButton, Reason, Status } from '../panel/controls';
import { useFetchedOn } from '../panel/fetched';
import { remove } from '../panel/removal';
import { count, dollars } from '../panel/words';

const PAGE_SIZE = 5;
const EMPTY = 'No benchmarks. Compare machines with %sky bench launch.';
const FIGURE = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

const CANDIDATE_CLUSTER = /-[0-9a-f]{6}-\d+$/;

/** No event tells of a benchmark, so this asks whenever a candidate's cluster comes or goes. */
export function useHasBenchmarks(): boolean {
  const { store } = useSky();
  const names = [...store.clusters.values()].map(({ name }) => name);
  const occasion = names.filter((name) => CANDIDATE_CLUSTER.test(name)).join();
  const { items } = useFetchedOn<Benchmark>('/benchmarks', store.mayUse ? occasion : null);
  return Boolean(items?.length);
}

export function Benchmarks({ filter }: { filter: string }) {
  const { store } = useSky();
  // A candidate's every turn is one of a cluster or of a job.
  const occasion = [store.clusters.size, store.activeJobs.size].join();
  return (
    <AskedList<Benchmark>
      route="/benchmarks"
      noun="benchmarks"
      empty={EMPTY}
      occasion={occasion}
      filter={filter}
      texts={(it) => [it.name, it.status]}
      pageSize={PAGE_SIZE}
      row={(it, refresh) => <Row key={it.id} benchmark={it} onChange={refresh} />}
    />
  );
}

function Row({ benchmark, onChange }: { benchmark: Benchmark; onChange: () => void }) {
  const { api } = useSky();
  const { name, status, cost_usd, candidates } = benchmark;
  const isOver = status === 'FINISHED';
  return (
    <li className="sky-panel-row">
      <div className="sky-panel-line">
        <strong className="sky-panel-node" title={name}>
          {name}
        </strong>
        <IconButton
          icon={isOver ? deleteIcon : stopIcon}
          label={`${isOver ? 'Delete' : 'End'} benchmark ${name}`}
          onClick={({ detail }) => detail < 2 && void end(api, benchmark, onChange)}
        />
      </div>
      <Facts>
        <Status status={status} />
        {cost_usd > 0 && `${dollars(cost_usd)} spent`}
      </Facts>
      <ul className="sky-bench" aria-label={`Candidates of ${name}`}>
        {candidates.map((it) => (
          <li key={it.id}>
            <Facts>
              <strong>{it.name}</strong>
              <Status status={it.status} />
              {count(it.steps, 'step')}
            </Facts>
            <Bar of={it} among={candidates} measure="seconds_per_step" />
            <Bar of={it} among={candidates} measure="usd_per_step" />
            <Reason text={it.reason} />
          </li>
        ))}
      </ul>
    </li>
  );
}

interface BarProps {
  of: Candidate;
  among: Candidate[];
  measure: 'seconds_per_step' | 'usd_per_step';
}

function Bar({ of, among, measure }: BarProps) {
  const value = of[measure];
  const most = Math.max(...among.map((it) => it[measure] ?? 0));
  if (value === null || most === 0) {
    return null;
  }
  const figure = FIGURE.format(value);
  return (
    <div className="sky-bench-bar" data-measure={measure}>
      <span aria-hidden style={{ width: `${(50 * value) / most}%` }} />
      {measure === 'usd_per_step' ? `$${figure}` : `${figure} s`} a step
    </div>
  );
}

function end(api: Api, { id, name, status }: Benchmark, onChange: () => void): Promise<void> {
  const isOver = status === 'FINISHED';
  const route = `/benchmarks/${encodeURIComponent(name)}`;
  return remove<Benchmark>(api, {
    verb: isOver ? 'Delete' : 'End',
    noun: 'benchmark',
    name,
    consequence: isOver
      ? 'Its results are forgotten.'
      : 'Its clusters are deleted. Its results are kept.',
    route: '/benchmarks',
    isSame: (listed) => listed.id === id,
    request: isOver ? ['DELETE', route] : ['POST', `${route}/down`],
    onChange,
  });
}
