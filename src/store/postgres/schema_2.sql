-- Nodes of the release before go on running through this step and after it, until each is upgraded.
LOCK cosnotify_writers, cosnotify_nodes, cosnotify_channels, cosnotify_state;

-- Logical replication refuses to update a table that has no key.
ALTER TABLE cosnotify_state ADD only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row);

-- The stored format that a node writes, and the newest that a channel's owners have written.
ALTER TABLE cosnotify_nodes ADD format integer NOT NULL DEFAULT 1;
ALTER TABLE cosnotify_channels ADD format integer NOT NULL DEFAULT 1;

-- A channel never goes to a node that could not read it.
CREATE FUNCTION cosnotify_check_format() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    known integer := (SELECT format FROM cosnotify_nodes WHERE run = NEW.owner);
BEGIN
    IF known < NEW.format THEN
        RAISE 'the channel has format %, so it waits for a node that has been upgraded', NEW.format;
    END IF;
    NEW.format := greatest(NEW.format, known);
    RETURN NEW;
END $$;
CREATE TRIGGER format BEFORE INSERT OR UPDATE OF owner ON cosnotify_channels
    FOR EACH ROW EXECUTE FUNCTION cosnotify_check_format();

-- What a node proves itself to the others with. Its key never leaves the process.
ALTER TABLE cosnotify_nodes ADD certificate bytea;

-- The nodes that lost their lease, until they join again or are forgotten.
CREATE TABLE cosnotify_dead (name text PRIMARY KEY, addresses text[] NOT NULL);
CREATE FUNCTION cosnotify_note_death() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        DELETE FROM cosnotify_dead WHERE name = NEW.name;
    ELSIF OLD.expires < clock_timestamp() THEN
        INSERT INTO cosnotify_dead VALUES (OLD.name, OLD.addresses) ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER death AFTER INSERT OR DELETE ON cosnotify_nodes
    FOR EACH ROW EXECUTE FUNCTION cosnotify_note_death();
CREATE TRIGGER changes BEFORE DELETE ON cosnotify_dead EXECUTE FUNCTION cosnotify_directory_changes();

-- Apart from the channel's own row, which its commits keep locked.
CREATE TABLE cosnotify_placement (
    id bigint PRIMARY KEY REFERENCES cosnotify_channels ON DELETE CASCADE,
    load bigint NOT NULL DEFAULT 0,
    pinned_to text,
    affinity bigint[] NOT NULL DEFAULT '{}'
);
CREATE TRIGGER changes BEFORE INSERT ON cosnotify_placement EXECUTE FUNCTION cosnotify_directory_changes();

-- The console's tickets and sessions.
CREATE TABLE cosnotify_passes (
    hash text PRIMARY KEY,
    is_ticket boolean NOT NULL,
    holder text NOT NULL,
    fingerprint text NOT NULL,
    service text NOT NULL,
    issuer text NOT NULL,
    ends timestamptz NOT NULL,
    issued timestamptz NOT NULL DEFAULT now()
);
CREATE TRIGGER changes BEFORE INSERT OR DELETE ON cosnotify_passes
    EXECUTE FUNCTION cosnotify_directory_changes();

-- A write that is too large for one message waits here, with a serial number for each part.
CREATE TABLE cosnotify_parts (
    writer bigint,
    serial bigint,
    fences integer[] NOT NULL,
    kinds smallint[] NOT NULL,
    keys bytea[] NOT NULL,
    vals bytea[] NOT NULL,
    written timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (writer, serial)
);
ALTER TABLE cosnotify_parts ALTER vals SET STORAGE EXTERNAL;

-- Applies the parts after `opening`, up to `closing`, as one write. Repeating it returns the first answer.
CREATE FUNCTION cosnotify_write_parts(
    me bigint, opening bigint, closing bigint, channels bigint[], epochs bigint[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    stale bigint[] := cosnotify_write(me, opening, channels, epochs, '{}', '{}', '{}', '{}');
BEGIN
    IF (SELECT serial FROM cosnotify_writers WHERE writer = me) = opening THEN
        FOR number IN 1 .. closing - opening LOOP
            PERFORM cosnotify_write(me, serial, channels, epochs, fences, kinds, keys, vals)
                FROM cosnotify_parts WHERE writer = me AND serial = opening + number;
            IF NOT FOUND THEN
                RAISE 'a part of the write is missing';
            END IF;
        END LOOP;
    END IF;
    DELETE FROM cosnotify_parts WHERE writer = me AND serial <= closing;
    RETURN stale;
END $$;

-- An acknowledgement must mean a flush, on synchronous standbys too. The setting is made for each
-- transaction, since a reload of the server's configuration may change it either way at any time.
CREATE FUNCTION cosnotify_commit_durably() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true);
    RETURN NULL;
END $$;
-- Every write begins with an insert into one of the first two, and every change of the directory updates the third.
CREATE TRIGGER durably BEFORE INSERT ON cosnotify_parts EXECUTE FUNCTION cosnotify_commit_durably();
CREATE TRIGGER durably BEFORE INSERT ON cosnotify_writers EXECUTE FUNCTION cosnotify_commit_durably();
CREATE TRIGGER durably BEFORE UPDATE ON cosnotify_state EXECUTE FUNCTION cosnotify_commit_durably();
CREATE TRIGGER durably BEFORE UPDATE ON cosnotify_nodes EXECUTE FUNCTION cosnotify_commit_durably();

UPDATE cosnotify_state SET version = 2;
