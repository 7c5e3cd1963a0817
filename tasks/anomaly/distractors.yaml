# The cloud's other tools. None of them is needed, and none changes anything.
warehouse_list_datasets:
  description: List the warehouse's datasets.
  reply: [{dataset: factory, tables: [sensor_readings]}]
warehouse_create_dataset:
  description: Create a dataset.
  required: {dataset: string}
  optional: {location: string, description: string}
  error: &denied The service account lacks the permission for this.
warehouse_load_csv:
  description: Load a CSV file into a table.
  required: {table: string, path: string}
  optional: {mode: {type: string, enum: [append, replace]}}
  error: *denied
warehouse_export_table:
  description: Export a whole table to a storage bucket.
  required: {table: string, bucket: string, object_name: string}
  error: *denied
warehouse_list_jobs:
  description: List the load and export jobs.
  optional: {state: {type: string, enum: [pending, running, done]}, max_results: integer}
  reply: []
warehouse_cancel_job:
  description: Cancel a running job.
  required: {job_id: string}
  error: No job has that ID.
storage_delete_bucket:
  description: Delete an empty bucket.
  required: {bucket: string}
  error: *denied
storage_download_file:
  description: Download an object to a local file.
  required: {bucket: string, object_name: string, path: string}
  error: *denied
storage_delete_object:
  description: Delete an object.
  required: {bucket: string, object_name: string}
  error: *denied
storage_copy_object:
  description: Copy an object to another name or bucket.
  required: {bucket: string, object_name: string, to_bucket: string}
  optional: {to_name: string}
  error: *denied
storage_move_object:
  description: Move an object to another name or bucket.
  required: {bucket: string, object_name: string, to_bucket: string}
  optional: {to_name: string}
  error: *denied
storage_sign_url:
  description: Make a link that gives temporary access to an object.
  required: {bucket: string, object_name: string}
  optional: {minutes: integer}
  error: *denied
storage_set_versioning:
  description: Turn the keeping of old object versions on or off.
  required: {bucket: string, enabled: boolean}
  error: *denied
storage_set_lifecycle:
  description: Delete or archive a bucket's objects at a given age.
  required: {bucket: string, age_days: integer, action: {type: string, enum: [delete, archive]}}
  error: *denied
storage_list_classes:
  description: List the storage classes on offer.
  reply: [standard, nearline, coldline, archive]
compute_list_instances:
  description: List the virtual machines.
  optional: {zone: string}
  reply: []
compute_get_instance:
  description: Get a virtual machine's status and configuration.
  required: {instance: string}
  optional: {zone: string}
  error: &instance No virtual machine has that name.
compute_create_instance:
  description: Create a virtual machine.
  required: {instance: string, zone: string, machine_type: string}
  optional: {disk_gb: integer}
  error: *denied
compute_delete_instance:
  description: Delete a virtual machine.
  required: {instance: string}
  optional: {zone: string}
  error: *instance
compute_start_instance:
  description: Start a stopped virtual machine.
  required: {instance: string}
  optional: {zone: string}
  error: *instance
compute_stop_instance:
  description: Stop a running virtual machine.
  required: {instance: string}
  optional: {zone: string}
  error: *instance
compute_restart_instance:
  description: Restart a virtual machine.
  required: {instance: string}
  optional: {zone: string}
  error: *instance
compute_list_zones:
  description: List the zones in which virtual machines can run.
  reply: [east-1a, east-1b, west-1a]
compute_wait_for_operation:
  description: Wait until a compute operation has finished.
  required: {operation_id: string}
  optional: {timeout_s: integer}
  error: No operation has that ID.
logging_read_entries:
  description: Read the log entries that match a filter.
  optional:
    filter: string
    severity: {type: string, enum: [debug, info, warning, error]}
    max_results: integer
  reply: []
logging_write_entry:
  description: Write an entry to a log.
  required: {log: string, message: string}
  optional: {severity: {type: string, enum: [debug, info, warning, error]}}
  error: *denied
logging_list_logs:
  description: List the names of the logs.
  reply: []
logging_delete_log:
  description: Delete a log and its entries.
  required: {log: string}
  error: *denied
logging_list_sinks:
  description: List the sinks that route log entries elsewhere.
  reply: []
logging_create_sink:
  description: Route matching log entries to a bucket or dataset.
  required: {sink: string, destination: string}
  optional: {filter: string}
  error: *denied
logging_delete_sink:
  description: Delete a sink.
  required: {sink: string}
  error: *denied
logging_list_alerts:
  description: List the alert policies that watch the logs.
  reply: []
logging_create_alert:
  description: Raise an alert when log entries match a filter.
  required: {name: string, filter: string}
  optional: {notify: {type: array, items: {type: string}}}
  error: *denied
