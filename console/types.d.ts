// The admin API's answers, as far as the console reads them. /openapi.json describes them in full.

type Child = Node | string | false | null | undefined | Child[];
type Query = Record<string, string | number | boolean | null | undefined>;
type Tone = "good" | "warn" | "bad" | "quiet" | "info";
/** A heading, what goes under it, a class for both, and the order that a click on the heading asks for. */
type Column<T> = [string, (row: T) => Child, string?, string?];
interface Sorting { chosen: string; choose: (order: string) => void }

/** What a page is opened with. `signal` ends with the visit. */
interface Visit {
  path: string[]; query: URLSearchParams; signal: AbortSignal;
  /** On the page's channel, or on the service if it has none. */
  rights: Rights; serviceRights: Rights;
}
interface Rights { observe: boolean; subscribe: boolean; administer: boolean; create_channels: boolean }
interface Region { node: HTMLElement; refresh: () => Promise<void> }

interface Aggregated { unanswered?: { node: string; cause: string }[] }
interface Page<T> extends Aggregated { items: T[]; total: number; next: number | null }
type Start = number | string;
/** A part of a list, as a pager takes it. */
interface Part<T> extends Aggregated { items: T[]; total?: number; next: Start | null; note?: string | false }
/** In one that is `keyed`, a page starts at an id and not after a count. */
interface List<T> { name: string; keyed?: boolean; read: (query: Query, start?: Start) => Promise<Part<T>> }
interface Counts {
  received: number; stopped: number; refused: number; duplicates: number; delivered: number; lost: number;
  dropped: Record<string, number>;
}
interface Load {
  suppliers: number; consumers: number; backlog: number; in_flight: number; dead_letters: number; events: Counts;
  oldest_event_age_seconds: number | null; backlog_memory_bytes: number; backlog_disk_bytes: number;
}
interface Status extends Load, Aggregated {
  version: string; uptime_seconds: number; node: string | null; user: string | null; store_failure: string | null;
  channels: number; max_memory_bytes: number; disk_shortages: string[]; nodes?: NodeStatus[];
}
interface NodeStatus {
  node: string; version: string; uptime_seconds: number; memory_bytes: number; max_memory_bytes: number;
  store_failure: string | null;
}
interface RemoteChannel { id: number; name: string | null; node: string | null; pinned: boolean }
interface Channel extends RemoteChannel, Load {
  stores: string; owner: string | null; created: string; history_events: number;
  history_since: string | null;
}
interface Admin { id: string; role: string; name: string | null; operator: string; filters: number; clients: number }
interface Client {
  channel: number; channel_name: string | null; id: string; admin: string; role: string; kind: string;
  name: string | null; application: string | null; group: string | null; life_cycle: string | null;
  sharing: string | null; owner: string | null; created: string; peer: string | null; state: string; stored: boolean;
  suspendable: boolean; sessions: number; filters: number; queued: number; in_flight: number; backlog: number;
  catching_up: boolean;
  oldest_event_age_seconds: number | null; idle_seconds: number; events: Counts;
  retry: {
    attempt: number; max_attempts: number | null; next_try_seconds: number; outage_seconds: number; last_error: string;
  } | null;
  teardown: { left_seconds: number; reason: string } | null;
}
interface ClientDetail extends Client { open_sessions: Session[]; offers: string[]; rules: Filter[]; warnings: string[] }
interface Session {
  id: number; service: string; address: string; flow: string; age_seconds: number; in_flight: number;
  left_seconds: number | null;
}
interface Filter { holder: string; title: string; constraints: Constraint[]; omitted: number; matched?: boolean }
interface Constraint { types: string[]; expression: string; verdict?: string; reason?: string }
interface Explained {
  passes: boolean; summary: string; operator: string; rules: Filter[]; warnings: string[]; event: EventView;
  priority: number | null; lifetime_seconds: number | null;
}
interface EventView { type: string; name?: string; header?: object; data?: unknown; body?: unknown; undecodable?: string }
interface Queued {
  position: number; arrived: string; source: string; priority: number; expires_in_seconds: number | null;
  starts_in_seconds: number | null; event: EventView;
}
interface Letter { id: number; at: string; reason: string; client: string; client_name: string | null; event?: EventView }
interface LetterCount { client: string; client_name: string | null; reason: string; letters: number }
interface Tapped extends EventView { at: string; supplier: string | null; supplier_name: string | null }
interface PastEvent extends EventView { source: string; time: string; position: number }
interface PastPage { events: PastEvent[]; next: string | null; incomplete: boolean }
interface Histogram { steps: { since: string; events: number }[]; next: string | null; incomplete: boolean }
interface Property {
  name: string; text: string; value: unknown; kind: string; choices: string[]; set_on: string; settable: boolean;
}
interface Teardown {
  at: string; channel: number; channel_name: string | null; client: string; client_name: string | null;
  role: string; kind: string; reason: string; peer: string | null; attempts: number; last_error: string | null; lost: number;
}
interface Service {
  name: string; address: string; connections: number; max_connections: number; refused: number; threads: number;
  thread_model: string;
}
interface ClusterNode {
  name: string; this: boolean; state: string; draining: boolean; channels: number; load: number;
  addresses: Record<string, string>;
}
interface Group {
  name: string; life_cycle: string; publish: string[]; subscribe: string[]; members: string[] | null;
  max_reconnect_duration: string | null;
}
interface DeclaredType {
  name: string; publishable: boolean; storage?: string | null; fields?: Record<string, string> | null;
  optional?: string[]; body?: string | null; plain_any?: boolean; definitions?: string[]; example?: unknown;
}

interface JSON { rawJSON?: (text: string) => unknown; isRawJSON?: (value: unknown) => boolean }
