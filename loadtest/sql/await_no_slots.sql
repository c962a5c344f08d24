-- A temporary slot goes a moment after its reader does, and holds on to its database until then.
DO $$
BEGIN
    WHILE EXISTS (SELECT FROM pg_replication_slots) LOOP
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$
