admin-api-key: sample-admin-key
