# The spreadsheet service's other tools. None of them is needed, and none changes anything.
create_spreadsheet:
  description: Create an empty spreadsheet.
  required: {title: string}
  optional: {folder_id: string}
  error: &denied Only the drive's owner may do this.
share_spreadsheet:
  description: Give people access to a spreadsheet, and optionally notify them by email.
  required: {spreadsheet_id: string, emails: {type: array, items: {type: string}}}
  optional: {role: {type: string, enum: [reader, commenter, writer]}, notify: boolean}
  error: *denied
create_sheet:
  description: Add a sheet to a spreadsheet.
  required: {spreadsheet_id: string, title: string}
  error: *denied
rename_sheet:
  description: Rename a sheet.
  required: {spreadsheet_id: string, sheet: string, new_name: string}
  error: *denied
copy_sheet:
  description: Copy a sheet to another spreadsheet.
  required: {spreadsheet_id: string, sheet: string, destination_id: string}
  error: *denied
add_columns:
  description: Add columns to a sheet.
  required: {spreadsheet_id: string, sheet: string, count: integer}
  optional: {start_column: integer}
  error: *denied
get_sheet_formulas:
  description: List the cells of a sheet that hold formulas.
  required: {spreadsheet_id: string, sheet: string}
  optional: {range: string}
  reply: []
list_named_ranges:
  description: List a spreadsheet's named ranges.
  required: {spreadsheet_id: string}
  reply: []
list_drive_folders:
  description: List the folders in the team's drive.
  optional: {parent_id: string}
  reply: []
