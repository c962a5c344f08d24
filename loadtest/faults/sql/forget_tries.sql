-- Makes every try of a shipment look like its first.
CREATE FUNCTION forget_tries() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.try := 1; RETURN NEW; END $$;
CREATE TRIGGER forget_tries BEFORE UPDATE ON callfold.shipment FOR EACH ROW EXECUTE FUNCTION forget_tries()
