-- Every change is one statement, so a node that freezes never holds a lock.

-- One row. The revisions tell nodes when to read the directory or the catalog again.
CREATE TABLE cosnotify_state (
    version integer NOT NULL,
    next_channel bigint NOT NULL DEFAULT 0,
    directory_revision bigint NOT NULL DEFAULT 0,
    catalog_revision bigint NOT NULL DEFAULT 0
);
INSERT INTO cosnotify_state (version) VALUES (1);

-- The same rows as the embedded store has. Compressing events would cost more than it saves.
CREATE TABLE cosnotify_rows (key bytea PRIMARY KEY, value bytea NOT NULL)
    WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE cosnotify_rows ALTER value SET STORAGE EXTERNAL;

-- Each process's last write, so that it can learn the outcome after a lost connection.
CREATE TABLE cosnotify_writers (
    writer bigint PRIMARY KEY,
    serial bigint NOT NULL,
    fenced bigint[] NOT NULL,
    written timestamptz NOT NULL
);

-- A node holds its lease, and its channels, until its row is deleted.
CREATE TABLE cosnotify_nodes (
    run bigint PRIMARY KEY,
    name text NOT NULL UNIQUE,
    addresses text[] NOT NULL,
    draining boolean NOT NULL DEFAULT false,
    renewed timestamptz NOT NULL,
    expires timestamptz NOT NULL
);

CREATE TABLE cosnotify_channels (
    id bigint PRIMARY KEY,
    name text UNIQUE,
    owner bigint REFERENCES cosnotify_nodes ON DELETE SET NULL,
    epoch bigint NOT NULL DEFAULT 1
);

-- Running first, it also makes changes to the directory take turns.
CREATE FUNCTION cosnotify_directory_changes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE cosnotify_state SET directory_revision = directory_revision + 1;
    NOTIFY cosnotify;
    RETURN NULL;
END $$;
CREATE TRIGGER changes BEFORE INSERT OR DELETE OR UPDATE OF draining ON cosnotify_nodes
    EXECUTE FUNCTION cosnotify_directory_changes();
CREATE TRIGGER changes BEFORE INSERT OR DELETE OR UPDATE ON cosnotify_channels
    EXECUTE FUNCTION cosnotify_directory_changes();

-- Returns the new channel's id, or null if the name is taken or the node has lost its lease.
CREATE FUNCTION cosnotify_register(new_name text, node bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    new_id bigint;
BEGIN
    SELECT next_channel INTO new_id FROM cosnotify_state FOR UPDATE;
    INSERT INTO cosnotify_channels (id, name, owner)
        SELECT new_id, new_name, run FROM cosnotify_nodes WHERE run = node ON CONFLICT (name) DO NOTHING;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    UPDATE cosnotify_state SET next_channel = new_id + 1;
    RETURN new_id;
END $$;

-- Applies changes, except those of channels whose epoch is stale, and returns those channels.
-- Repeating a serial number returns the first answer. A change is 0 to put a row, 1 to add one unless it
-- is there, and 2 to delete the keys from `keys` up to `vals`. `fences` are places in `channels`, or 0.
CREATE FUNCTION cosnotify_write(
    me bigint, number bigint, channels bigint[], epochs bigint[],
    fences integer[], kinds smallint[], keys bytea[], vals bytea[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    last cosnotify_writers;
    lease cosnotify_channels;
    holds boolean[] := '{}';
    stale bigint[] := '{}';
    change record;
BEGIN
    -- This waits for an earlier attempt that is still running. Being a write, it also makes a repeated
    -- call wait for synchronous standbys.
    INSERT INTO cosnotify_writers VALUES (me, 0, '{}', now())
        ON CONFLICT (writer) DO UPDATE SET written = now() RETURNING * INTO last;
    IF last.serial >= number THEN
        RETURN last.fenced;
    END IF;
    FOR place IN 1 .. cardinality(channels) LOOP
        -- The lock keeps the channel from changing hands until this transaction ends.
        SELECT * INTO lease FROM cosnotify_channels WHERE id = channels[place] FOR SHARE;
        holds[place] := CASE WHEN FOUND THEN lease.owner IS NOT NULL AND lease.epoch = epochs[place]
                             ELSE epochs[place] = 0 END;
        IF NOT holds[place] THEN
            stale := stale || channels[place];
        END IF;
    END LOOP;
    FOR change IN SELECT * FROM unnest(fences, kinds, keys, vals) AS each (fence, kind, key, value) LOOP
        CONTINUE WHEN change.fence > 0 AND NOT holds[change.fence];
        IF change.kind = 0 THEN
            INSERT INTO cosnotify_rows VALUES (change.key, change.value)
                ON CONFLICT (key) DO UPDATE SET value = excluded.value;
        ELSIF change.kind = 1 THEN
            INSERT INTO cosnotify_rows VALUES (change.key, change.value) ON CONFLICT DO NOTHING;
        ELSE
            DELETE FROM cosnotify_rows WHERE key >= change.key AND key < change.value;
        END IF;
    END LOOP;
    IF 0 = ANY (fences) THEN
        UPDATE cosnotify_state SET catalog_revision = catalog_revision + 1;
        NOTIFY cosnotify;
    END IF;
    UPDATE cosnotify_writers SET serial = number, fenced = stale WHERE writer = me;
    RETURN stale;
END $$;
