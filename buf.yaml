version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  except:
    # Statuses read as "COMPLETED" in JSON, not "STATUS_COMPLETED".
    - ENUM_VALUE_PREFIX
    # Report and StreamReports share their messages, and a getter returns the thing itself.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use: [WIRE_JSON]
