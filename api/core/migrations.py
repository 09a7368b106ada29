"""The node's store. Append a migration to change it; never edit one that was released."""

MIGRATIONS = [
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

    CREATE TABLE jobs (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        active INTEGER NOT NULL,
        record TEXT NOT NULL
    );
    CREATE INDEX active_jobs ON jobs (seq) WHERE active;

    -- Items are handed out from the front: those below `assigned` are never available again.
    CREATE TABLE batches (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        job TEXT NOT NULL,
        position INTEGER NOT NULL,
        protocol TEXT NOT NULL,
        kind TEXT NOT NULL,
        security INTEGER NOT NULL,
        insecure INTEGER NOT NULL,
        size INTEGER NOT NULL,
        assigned INTEGER NOT NULL DEFAULT 0,
        pending INTEGER NOT NULL DEFAULT 1,
        statement BLOB NOT NULL,
        signatures TEXT NOT NULL,
        UNIQUE (job, position)
    );
    CREATE INDEX pending_batches ON batches (seq) WHERE pending;
    CREATE INDEX batches_in_stock ON batches (protocol, kind, insecure, security, seq)
        WHERE NOT pending AND assigned < size;

    CREATE TABLE chunks (
        batch TEXT NOT NULL REFERENCES batches (id) ON DELETE CASCADE,
        start INTEGER NOT NULL,
        stop INTEGER NOT NULL,
        sealed BLOB NOT NULL,
        PRIMARY KEY (batch, start)
    );

    CREATE TABLE reservations (
        seq INTEGER PRIMARY KEY,
        ticket TEXT NOT NULL UNIQUE,
        name TEXT NOT NULL,
        open INTEGER NOT NULL,
        record TEXT NOT NULL
    );
    CREATE INDEX reservations_by_name ON reservations (name, seq);
    CREATE INDEX open_reservations ON reservations (seq) WHERE open;

    -- At party 1 only: decisions that some other node has yet to apply.
    CREATE TABLE decisions (number INTEGER PRIMARY KEY, document TEXT NOT NULL);

    CREATE TABLE incidents (
        seq INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        job TEXT,
        party INTEGER,
        reported_by INTEGER,
        detail TEXT NOT NULL
    );
    CREATE INDEX incidents_by_job ON incidents (job, seq)
    """,
    """
    CREATE TABLE refills (protocol TEXT, kind TEXT, rule TEXT NOT NULL, PRIMARY KEY (protocol, kind)) WITHOUT ROWID;

    CREATE INDEX jobs_by_end ON jobs (json_extract(record, '$.ended_at'));

    -- Running totals, so that an inventory takes no longer for more batches, and outlasts the rows of spent ones.
    CREATE TABLE pools (
        protocol TEXT,
        kind TEXT,
        security INTEGER,
        insecure INTEGER,
        size INTEGER NOT NULL,
        assigned INTEGER NOT NULL,
        PRIMARY KEY (protocol, kind, security, insecure)
    ) WITHOUT ROWID;
    INSERT INTO pools SELECT protocol, kind, security, insecure, SUM(size), SUM(assigned) FROM batches
        WHERE NOT pending GROUP BY 1, 2, 3, 4;
    -- A batch is inserted as pending, and never becomes pending again.
    CREATE TRIGGER keep_totals AFTER UPDATE OF pending, assigned ON batches WHEN NOT new.pending BEGIN
        INSERT INTO pools
        VALUES (new.protocol, new.kind, new.security, new.insecure, new.size * old.pending, new.assigned - old.assigned)
        ON CONFLICT (protocol, kind, security, insecure)
        DO UPDATE SET size = size + excluded.size, assigned = assigned + excluded.assigned;
    END
    """,
    """
    -- A pool's level at the end of each slot of time in which it changed. Each span has slots of its own length.
    CREATE TABLE history (
        span TEXT NOT NULL,
        protocol TEXT NOT NULL,
        kind TEXT NOT NULL,
        security INTEGER NOT NULL,
        insecure INTEGER NOT NULL,
        slot INTEGER NOT NULL,
        first_at REAL NOT NULL,
        at REAL NOT NULL,
        available INTEGER NOT NULL,
        lowest INTEGER NOT NULL,
        used INTEGER NOT NULL,
        PRIMARY KEY (span, protocol, kind, security, insecure, slot)
    ) WITHOUT ROWID
    """,
    """
    -- Checked whenever a batch is read, since a mark that slipped back would hand items out again.
    ALTER TABLE batches ADD COLUMN checksum INTEGER;
    UPDATE batches SET checksum
        = checksum(id, job, position, protocol, kind, security, insecure, size, assigned, pending, statement);

    -- At the other parties: what each of party 1's latest decisions gave this node.
    CREATE TABLE echoes (number INTEGER PRIMARY KEY, assignment TEXT)
    """,
    """
    -- NULL under a protocol that has only one. Until now, all stock of orlandi came from paillier.
    ALTER TABLE batches ADD COLUMN generator TEXT;
    UPDATE batches SET generator = CASE protocol WHEN 'orlandi' THEN 'paillier'
        ELSE (SELECT json_extract(record, '$.spec.generator') FROM jobs WHERE jobs.id = batches.job) END;
    -- A row that was altered keeps its old checksum, and so still fails when it is read.
    UPDATE batches SET checksum
        = checksum(id, job, position, protocol, kind, security, insecure, size, assigned, pending, statement, generator)
    WHERE checksum
        = checksum(id, job, position, protocol, kind, security, insecure, size, assigned, pending, statement);

    -- How many of a pool's unassigned items come from the lattice generator.
    ALTER TABLE pools ADD COLUMN lattice INTEGER NOT NULL DEFAULT 0;
    DROP TRIGGER keep_totals;
    CREATE TRIGGER keep_totals AFTER UPDATE OF pending, assigned ON batches WHEN NOT new.pending BEGIN
        INSERT INTO pools VALUES (
            new.protocol, new.kind, new.security, new.insecure, new.size * old.pending, new.assigned - old.assigned,
            (new.generator IS 'lattice') * (new.size * old.pending - new.assigned + old.assigned)
        )
        ON CONFLICT (protocol, kind, security, insecure) DO UPDATE
        SET size = size + excluded.size, assigned = assigned + excluded.assigned, lattice = lattice + excluded.lattice;
    END
    """,
]
