-- Nodes of the release before go on running through this step and after it, until each is upgraded.
LOCK cosnotify_nodes, cosnotify_channels, cosnotify_state;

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

UPDATE cosnotify_state SET version = 2;
