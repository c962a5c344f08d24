SET log_min_error_statement = panic;
ALTER ROLE postgres PASSWORD '{{.Password}}';
CREATE DATABASE {{.Database}};
