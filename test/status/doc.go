// Package status tests what the real binary shows of its servers: status, logs, the hook and --on-failure.
package status
