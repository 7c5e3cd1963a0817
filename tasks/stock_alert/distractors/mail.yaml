# The mail service's other tools. None of them is needed, and none changes anything.
list_inbox:
  description: List the emails in the inbox, newest first.
  optional: {unread_only: boolean, page: integer, per_page: integer}
  reply: []
read_email:
  description: Read a received email.
  required: {email_id: integer}
  error: &missing No received email has that ID.
search_inbox:
  description: Search received emails by sender, subject or text.
  required: {query: string}
  optional: {page: integer, per_page: integer}
  reply: []
get_email_headers:
  description: Get the raw headers of a received email.
  required: {email_id: integer}
  error: *missing
reply_email:
  description: Reply to a received email.
  required: {email_id: integer, body: string}
  optional: {reply_all: boolean}
  error: *missing
forward_email:
  description: Forward a received email.
  required: {email_id: integer, to: string}
  optional: {note: string}
  error: *missing
delete_email:
  description: Move a received email to the bin.
  required: {email_id: integer}
  error: *missing
move_email:
  description: Move a received email to a folder.
  required: {email_id: integer, folder: string}
  error: *missing
mark_emails:
  description: Mark received emails as read, unread or important.
  required:
    email_ids: {type: array, items: {type: integer}}
    status: {type: string, enum: [read, unread, important]}
  error: *missing
download_attachment:
  description: Save an attachment of a received email.
  required: {email_id: integer, filename: string}
  optional: {path: string}
  error: *missing
get_unread_count:
  description: Count the unread emails.
  optional: {folder: string}
  reply: {unread: 0}
list_drafts:
  description: List the saved drafts.
  optional: {page: integer, per_page: integer}
  reply: []
save_draft:
  description: Save an email as a draft.
  required: {subject: string, body: string}
  optional: {to: string}
  error: &denied This feature is turned off for service accounts.
update_draft:
  description: Change a saved draft.
  required: {draft_id: integer}
  optional: {to: string, subject: string, body: string}
  error: &draft No draft has that ID.
send_draft:
  description: Send a saved draft.
  required: {draft_id: integer}
  error: *draft
delete_draft:
  description: Delete a saved draft.
  required: {draft_id: integer}
  error: *draft
list_mail_folders:
  description: List the mailbox's folders.
  reply: [Inbox, Sent, Drafts, Bin]
create_mail_folder:
  description: Create a folder in the mailbox.
  required: {name: string}
  error: *denied
delete_mail_folder:
  description: Delete a folder and the emails in it.
  required: {name: string}
  error: *denied
list_contacts:
  description: List the account's address book.
  optional: {search: string}
  reply: []
add_contact:
  description: Add a person to the address book.
  required: {name: string, email: string}
  error: *denied
list_mail_filters:
  description: List the rules that sort incoming email.
  reply: []
set_auto_reply:
  description: Turn the out-of-office reply on or off.
  required: {enabled: boolean}
  optional: {message: string}
  error: *denied
export_emails:
  description: Export a folder as an mbox file.
  required: {folder: string, path: string}
  error: *denied
import_emails:
  description: Import emails from an mbox file.
  required: {path: string}
  optional: {folder: string}
  error: *denied
check_mail_server:
  description: Check that the mail server can be reached.
  reply: {imap: ok, smtp: ok}
