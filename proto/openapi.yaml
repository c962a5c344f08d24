# What the OpenAPI file says beside the messages and routes.
openapiOptions:
  file:
    - file: callfold/v1/call.proto
      option:
        info: {title: callfold, version: v1}
        securityDefinitions:
          security:
            key: {type: TYPE_API_KEY, in: IN_HEADER, name: Authorization, description: "Bearer KEY"}
        security:
          - securityRequirement: {key: {}}
