version: 1
rules:
- Decline what was delivered long ago.
- A parcel in transit is waited for.
