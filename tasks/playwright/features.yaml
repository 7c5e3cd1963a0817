# Each feature: what was asked for, its markup and script, and faults that break what was asked.
# A fault redefines a function and leaves the source alone, so that reading the source finds none.
# {{name}} is filled in by pages.py.

signup:
  title: Newsletter
  request: >-
    A sign-up form. A valid email address is thanked by a message that repeats it; an invalid one
    gets "Please enter a valid email address." Messages appear {{channel}}.
  html: |
    <form id="{{id}}-form" novalidate onsubmit="subscribe(); return false">
      <label>Email <input id="{{id}}-email" type="email"></label>
      <button type="submit">Subscribe</button>
    </form>
    <p id="{{id}}-message" role="status"></p>
  script: |
    function isEmail(text) { return /^[^@\s]+@[^@\s]+\.[^@\s]+$/.test(text); }
    function notify(text) { {{notify}} }
    function subscribe() {
      const address = byId('{{id}}-email').value.trim();
      notify(isEmail(address) ? `Thanks for subscribing, ${address}!`
                              : 'Please enter a valid email address.');
    }
  faults:
    - isEmail = () => false;
    - notify = () => {};

search:
  title: Search
  request: >-
    Typing in a search box leaves only the {{noun}} whose names contain the text, in any letter
    case, and shows how many there are.
  html: |
    <input id="{{id}}-query" type="search" placeholder="Search {{noun}}" oninput="search()">
    <p id="{{id}}-count"></p>
    <ul id="{{id}}-results"></ul>
  script: |
    function matching(text) {
      return ITEMS.filter(item => item.name.toLowerCase().includes(text.toLowerCase()));
    }
    function search() {
      const found = matching(byId('{{id}}-query').value);
      byId('{{id}}-results').innerHTML = found.map(item => `<li>${item.name}</li>`).join('');
      byId('{{id}}-count').textContent = `${found.length} found`;
    }
    search();
  faults:
    - matching = () => ITEMS;
    - "matching = text => text ? [] : ITEMS;"

basket:
  title: Basket
  request: Each of the {{noun}} can be added to a basket, which shows its count and total price.
  html: |
    <div id="{{id}}-offers" class="cards"></div>
    <p>In the basket: <b id="{{id}}-count">0</b>. Total: <b id="{{id}}-total">$0.00</b></p>
  script: |
    const basket = [];
    function basketTotal() { return basket.reduce((sum, item) => sum + item.price, 0); }
    function addToBasket(index) {
      basket.push(ITEMS[index]);
      byId('{{id}}-count').textContent = basket.length;
      byId('{{id}}-total').textContent = money(basketTotal());
    }
    byId('{{id}}-offers').innerHTML = ITEMS.slice(0, 4).map((item, index) => `
      <div class="card"><h3>${item.name}</h3><span class="price">${money(item.price)}</span>
      <button onclick="addToBasket(${index})">Add</button></div>`).join('');
  faults:
    - addToBasket = () => {};
    - basketTotal = () => 0;

tabs:
  title: Information
  request: Three tabs, Overview, Hours and Contact. Only the chosen tab's panel is shown.
  html: |
    <div role="tablist">
      <button role="tab" onclick="showTab(0)">Overview</button>
      <button role="tab" onclick="showTab(1)">Hours</button>
      <button role="tab" onclick="showTab(2)">Contact</button>
    </div>
    <div role="tabpanel">{{brand}} has offered {{noun}} since 2009.</div>
    <div role="tabpanel" hidden>Open on weekdays from 9 to 5.</div>
    <div role="tabpanel" hidden>Write to hello@example.com.</div>
  script: |
    function panels() { return [...document.querySelectorAll('[role=tabpanel]')]; }
    function showTab(chosen) { panels().forEach((panel, n) => panel.hidden = n !== chosen); }
  faults:
    - showTab = () => {};
    - showTab = chosen => panels()[chosen].hidden = false;

sorting:
  title: Price list
  request: A table of {{noun}} that a menu sorts by price, from low to high or from high to low.
  html: |
    <label>Sort <select id="{{id}}-order" onchange="drawTable()">
      <option value="0">Featured</option>
      <option value="1">Low to high</option>
      <option value="-1">High to low</option>
    </select></label>
    <table><thead><tr><th>Name</th><th>Price</th></tr></thead><tbody id="{{id}}-rows"></tbody></table>
  script: |
    function byPrice(a, b) { return a.price - b.price; }
    function drawTable() {
      const sign = Number(byId('{{id}}-order').value);
      byId('{{id}}-rows').innerHTML = [...ITEMS].sort((a, b) => sign * byPrice(a, b)).map(item =>
        `<tr><td>${item.name}</td><td class="price">${money(item.price)}</td></tr>`).join('');
    }
    drawTable();
  faults:
    - byPrice = () => 0;
    - byPrice = (a, b) => b.price - a.price;

notes:
  title: My notes
  request: A visitor can add a note to a list, and remove it again.
  html: |
    <input id="{{id}}-text" placeholder="Write a note">
    <button onclick="addNote()">Save note</button>
    <ul id="{{id}}-list"></ul>
  script: |
    function removeNote(row) { row.remove(); }
    function addNote() {
      const input = byId('{{id}}-text');
      if (!input.value.trim()) return;
      const row = document.createElement('li');
      row.innerHTML = '<span></span> <button onclick="removeNote(this.parentNode)">Remove</button>';
      row.firstChild.textContent = input.value.trim();
      byId('{{id}}-list').append(row);
      input.value = '';
    }
  faults:
    - addNote = () => {};
    - removeNote = () => {};

details:
  title: Highlights
  request: Clicking one of the highlighted {{noun}} opens a panel with its name, which Close hides.
  html: |
    <div id="{{id}}-picks"></div>
    <div id="{{id}}-panel" class="card" role="dialog" hidden>
      <h3></h3><button onclick="closeDetails()">Close</button>
    </div>
  script: |
    function closeDetails() { byId('{{id}}-panel').hidden = true; }
    function openDetails(index) {
      byId('{{id}}-panel').querySelector('h3').textContent = ITEMS[index].name;
      byId('{{id}}-panel').hidden = false;
    }
    byId('{{id}}-picks').innerHTML = ITEMS.slice(0, 3).map((item, index) =>
      `<button class="pick" onclick="openDetails(${index})">${item.name}</button>`).join(' ');
  faults:
    - openDetails = () => {};
    - closeDetails = () => {};

quote:
  title: Group quote
  request: A calculator that quotes ${{rate}} a person for the number of people entered.
  html: |
    <label>People <input id="{{id}}-people" type="number" min="1" value="1"></label>
    <button onclick="showQuote()">Get quote</button>
    <output id="{{id}}-result"></output>
  script: |
    function quoteFor(people) { return people * {{rate}}; }
    function showQuote() {
      byId('{{id}}-result').textContent = money(quoteFor(Number(byId('{{id}}-people').value)));
    }
  faults:
    - quoteFor = people => people + {{rate}};
    - showQuote = () => {};

theme:
  title: Appearance
  request: A button that switches the page to a dark theme, and back to the light one.
  html: |
    <button id="{{id}}-switch" onclick="switchTheme()">Switch theme</button>
  script: |
    function switchTheme() { document.body.classList.toggle('dark'); }
  faults:
    - switchTheme = () => {};
    - switchTheme = () => document.body.classList.add('dark');

paging:
  title: Catalogue
  request: All {{noun}} are listed four to a page, with Previous and Next buttons and a page number.
  html: |
    <ol id="{{id}}-entries"></ol>
    <button onclick="turn(-1)">Previous</button>
    <span id="{{id}}-position"></span>
    <button onclick="turn(1)">Next</button>
  script: |
    let pageIndex = 0;
    function entriesOn(index) { return ITEMS.slice(index * 4, index * 4 + 4); }
    function turn(step) {
      pageIndex = Math.min(2, Math.max(0, pageIndex + step));
      byId('{{id}}-position').textContent = `Page ${pageIndex + 1} of 3`;
      byId('{{id}}-entries').innerHTML =
        entriesOn(pageIndex).map(item => `<li>${item.name}</li>`).join('');
    }
    turn(0);
  faults:
    - turn = () => {};
    - entriesOn = () => ITEMS.slice(0, 4);
