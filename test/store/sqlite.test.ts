import { newSqlitePlace } from './fixtures.ts';
import { ledgerContract } from './ledger.contract.ts';
import { storeContract } from './store.contract.ts';

storeContract(newSqlitePlace);
ledgerContract(newSqlitePlace);
