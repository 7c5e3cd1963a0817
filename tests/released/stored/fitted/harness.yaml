version: 1
rules:
- A parcel in transit is waited for.
