-- A row says that a later try has taken over a shipment, so that earlier tries must insert nothing.
CREATE TABLE IF NOT EXISTS {{.Table "fences"}} (shipment UUID, try UInt32)
ENGINE = {{.Engine "ReplacingMergeTree" "try"}}
ORDER BY shipment;
